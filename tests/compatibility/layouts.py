"""How models and checkpoints are laid out. It uses only what format 1 had, so a release can run it.

`python layouts.py FOLDER`, with a release first on PYTHONPATH, records that release.
"""

import hashlib
import importlib
import json
import re
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
from keras.src.saving import saving_lib

from zoo import models
from zoo.engine.names import named_variables

SHORT = "--batch_size=2", "--epochs=1", "--steps_per_epoch=2", "--set=evaluation.max_images=3"
_RUNS = {
    "segmentation_voc": ("--image_size=32", "--set=optimizer.ema=0.9"),
    "detection_coco": ("--image_size=64", "--model_name=MaskRCNN"),
    "panoptic_coco": ("--image_size=64",),
    "video_step": ("--image_size=64",),
    "gan": ("--image_size=16",),
}
TINY_RUNS = {recipe: [*SHORT, *flags] for recipe, flags in _RUNS.items()}


def build(name):
    kind = getattr(models, name)
    if issubclass(kind, models.Backbone):
        return kind()
    if issubclass(kind, models.GAN):
        return kind(image_shape=(32, 32, 3))
    return kind(3, models.ResNetMini())


def model_layout(model):
    """Its config, its weights by layer, and a digest of where a `.keras` file puts each."""
    variables, layers = named_variables(model), {}
    for path, variable in variables.items():
        layer, _, name = path.rpartition("/")
        shape = "x".join(map(str, variable.shape))
        layers.setdefault(layer, []).append(f"{name}{'' if variable.trainable else '*'} {shape}")
    places = _places_in_a_file(model)
    places = sorted((path, places.get(id(each), "")) for path, each in variables.items())
    config = json.dumps(keras.saving.serialize_keras_object(model))
    return {
        "config": _without_counters(json.loads(config)),
        "file": hashlib.sha256(json.dumps(places).encode()).hexdigest(),
        "weights": {layer: ", ".join(each) for layer, each in layers.items()},
    }


def checkpoint_layout(model_dir):
    with np.load(max((model_dir / "checkpoints").glob("step_*.npz"))) as archive:
        arrays = dict(archive)
    facts = json.loads(arrays.pop("facts.json").tobytes())
    return {
        "facts": sorted(facts),
        "callbacks": sorted(facts["callbacks"]),
        "trained": facts["trained"],
        "arrays": {name: f"{each.dtype} {list(each.shape)}" for name, each in arrays.items()},
    }


def train_tiny(recipe, model_dir):
    module = importlib.import_module(f"zoo_recipes.{recipe}")
    module.train(module.command_line.parse([*TINY_RUNS[recipe], f"--model_dir={model_dir}"]))


def _places_in_a_file(model):
    groups = {}

    class Store(saving_lib.NpzIOStore):
        def __init__(self):
            pass

        def make(self, path, metadata=None):
            return groups.setdefault(path, {})

    saving_lib._save_state(model, Store(), None, inner_path="", visited_saveables=set())
    return {id(v): f"{path}/{key}" for path, group in groups.items() for key, v in group.items()}


def _without_counters(config):
    """A GAN's networks are whole graphs, whose weights say enough."""
    if not isinstance(config, dict):
        return config
    if config.get("class_name") == "Functional":
        return "Functional"
    return {
        key: re.sub(r"_\d+$", "", each) if key == "name" else _without_counters(each)
        for key, each in config.items()
        if key not in ("module", "shared_object_id")  # Keras finds a class by `registered_name`.
    }


def _record(folder):
    def write(path, content):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(content, indent=0) + "\n")

    for name in models.list_models():
        write(folder / "models" / f"{name}.json", model_layout(build(name)))
    for recipe in TINY_RUNS:
        with tempfile.TemporaryDirectory() as run:
            train_tiny(recipe, run)
            write(folder / "checkpoints" / f"{recipe}.json", checkpoint_layout(Path(run)))


if __name__ == "__main__":
    _record(Path(sys.argv[1]))
