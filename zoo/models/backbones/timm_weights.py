"""Loads timm's ResNet weights into Keras layers, without PyTorch."""

import re
from pathlib import Path

import keras
import numpy as np

from zoo.errors import UserError, first_few
from zoo.models.backbones.weight_files import read_tensors

_PARAMETERS = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def load_timm_weights(
    backbone: keras.Model, path: Path, *, preactivation: bool, deep_stem: bool
) -> None:
    """Fills every weight of `backbone` but a top for other classes, or fails.

    Group norm takes a norm's scale and offset.
    """
    tensors = read_tensors(path)
    module_name = _v2_module if preactivation else _v1_module
    values, mismatched, used_modules = [], [], set()
    for layer in backbone.layers:
        for weight in layer.weights:
            used_modules.add(module := module_name(layer.name, deep_stem))
            key = f"{module}.{_PARAMETERS[weight.name]}"
            value = _to_keras_layout(tensors[key], weight.ndim) if key in tensors else None
            if value is not None and layer.name == "classifier" and value.shape[-1] != layer.units:
                continue  # Other classes get a new head.
            if value is None or value.shape != weight.shape:
                mismatched.append(key)
            values.append((weight, value))
    unused = {key.rpartition(".")[0] for key in tensors} - used_modules - {"fc", "head.fc"}
    if mismatched or unused:
        raise UserError(
            f"{path} is not for this {type(backbone).__name__}: it differs in "
            f"{first_few(mismatched + sorted(unused))}. Use the file of the same timm model."
        )
    for weight, value in values:
        weight.assign(value)


def _to_keras_layout(tensor: np.ndarray, rank: int) -> np.ndarray:
    if rank == 2:  # V2's classifier is a 1x1 conv.
        return tensor.reshape(len(tensor), -1).T
    return tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor


def _parse(layer_name: str) -> tuple[int, int, str, str]:
    """Stage and block (0 in the stem), the place within it, and "conv" or "norm"."""
    match = re.fullmatch(r"(?:stem|stage(\d)_block(\d+))_(\w+)_(conv|norm)", layer_name)
    assert match, layer_name
    return int(match[1] or 0), int(match[2] or 0), match[3], match[4]


def _v1_module(layer_name: str, deep_stem: bool) -> str:
    if layer_name == "classifier":
        return "fc"
    stage, block, place, kind = _parse(layer_name)
    is_norm = kind == "norm"
    if stage == 0:
        if is_norm and (not deep_stem or place == "3"):
            return "bn1"
        # The deep stem is a sequence of conv, norm and activation, three times over.
        return f"conv1.{3 * (int(place) - 1) + is_norm}" if deep_stem else "conv1"
    if place == "shortcut":
        return f"layer{stage}.{block - 1}.downsample.{int(is_norm)}"
    return f"layer{stage}.{block - 1}.{'bn' if is_norm else 'conv'}{place}"


def _v2_module(layer_name: str, deep_stem: bool) -> str:
    if layer_name in ("classifier", "final_norm"):
        return "head.fc" if layer_name == "classifier" else "norm"
    stage, block, place, kind = _parse(layer_name)
    if stage == 0:
        return f"stem.{kind}{place}" if deep_stem else "stem.conv"
    prefix = f"stages.{stage - 1}.blocks.{block - 1}"
    if place == "shortcut":
        return f"{prefix}.downsample.conv"
    # timm numbers a norm after the conv that it feeds.
    return f"{prefix}.{kind}{int(place) + (kind == 'norm')}"
