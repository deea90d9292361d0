"""Saves models for use, and loads them or their weights from any file that a run writes."""

import collections
import contextlib
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np

from zoo import files, models
from zoo.engine import keras_hooks
from zoo.engine.names import named_layers, named_variables, own_variables
from zoo.errors import UserError, first_line
from zoo.runs.checkpoints import Checkpoint

WEIGHTS_SUFFIX = ".weights.h5"


def save_model(model: models.Model, path: Path) -> None:
    """Writes a `.keras` or `.weights.h5` file of the weights to predict with; no optimizer."""
    with model.averaged_weights(), keras_hooks.uncompiled(model), files.atomic(path) as draft:
        try:
            (model.save if path.suffix == ".keras" else model.save_weights)(draft)
        except RuntimeError as error:  # This is how h5py reports a full disk.
            raise OSError(str(error)) from error


def load_model(path: Path) -> Any:
    """Loads a `.keras` file or a checkpoint, in Keras' safe mode."""
    if path.suffix == ".npz":
        return model_of(Checkpoint.read(path))
    with _reading(path):
        _require_archive(path)
        return keras.saving.load_model(path, compile=False)


def read_description(path: Path) -> tuple[str, dict[str, Any]]:
    """The class and the config in a `.keras` file, but for its networks. No tensor is made."""
    with _reading(path):
        _require_archive(path)
        with zipfile.ZipFile(path) as archive:
            description = json.loads(archive.read("config.json"))
        if "format_version" not in description["config"]:  # It is not ours.
            return description["class_name"], {}
        plain = {k: v for k, v in description["config"].items() if not _is_network(v)}
        return description["class_name"], keras.saving.deserialize_keras_object(plain)


def _is_network(value: Any) -> bool:
    """Keras describes a layer with its name, and a plain object without."""
    config = value.get("config") if isinstance(value, dict) else None
    return isinstance(config, dict) and "name" in config


def _require_archive(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        raise ValueError("not a whole .keras file")


def model_of(checkpoint: Checkpoint) -> Any:
    with _reading("the checkpoint's model"):
        model = keras.saving.deserialize_keras_object(checkpoint.model)
    assign_weights(model, checkpoint)
    return model


def assign_weights(model: keras.Model, checkpoint: Checkpoint) -> None:
    weights = checkpoint.weights()
    for name, variable in named_variables(model).items():
        variable.assign(weights[name])


def load_weights(model: keras.Model, path: Path) -> None:
    with _reading(path):
        model.load_weights(path)


def describe(model: keras.Model) -> dict[str, Any]:
    with keras_hooks.uncompiled(model):
        return json.loads(json.dumps(keras.saving.serialize_keras_object(model)))


def stored_weights(path: Path, model: keras.Model) -> dict[str, np.ndarray]:
    """The weights in `path`, named as `model` would name them."""
    if path.suffix == ".npz":
        return Checkpoint.read(path).weights()
    if path.suffix == ".h5":
        return _h5_weights(path, model)
    return {name: variable.numpy() for name, variable in named_variables(load_model(path)).items()}


def _h5_weights(path: Path, model: keras.Model) -> dict[str, np.ndarray]:
    """Such a file knows each layer's name but not its path, so repeated names match nothing."""
    by_layer = collections.defaultdict(list)

    def collect(_: str, group: Any) -> None:
        if isinstance(group, h5py.Group) and "name" in group.attrs and len(group):
            by_layer[group.attrs["name"]].append([group[key][()] for key in sorted(group, key=int)])

    with _reading(path), h5py.File(path) as file:
        file.visititems(collect)
    names = {id(variable): name for name, variable in named_variables(model).items()}
    weights: dict[str, np.ndarray] = {}
    for _, layer in named_layers(model):
        if len(found := by_layer[layer.name]) == 1 and len(found[0]) == len(own_variables(layer)):
            weights |= {
                names[id(v)]: value for v, value in zip(own_variables(layer), found[0], strict=True)
            }
    return weights


@contextlib.contextmanager
def _reading(source: object) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
        cause = first_line(error)
        raise UserError(
            f"Cannot load {source} ({cause}). Use another file; a model of your own must be "
            "imported and registered first."
        ) from error
