"""Fetches timm's ResNet weights and loads them into Keras layers, without PyTorch."""

import contextlib
import logging
import os
import re
from pathlib import Path

import keras
import numpy as np
import safetensors.numpy

from zoo.errors import UserError, first_few

_log = logging.getLogger(__name__)

_FILE_NAME = "model.safetensors"
_WAYS_OUT = (
    "pass the path of a timm safetensors file (weights=PATH, or --backbone_weights=PATH), or "
    "start from random weights (weights=None, or --backbone_weights=none)"
)
_PARAMETERS = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def locate_weights(weights: str | os.PathLike[str], repository: str | None, model: str) -> Path:
    """The local file for `weights`. "imagenet" asks the hub only if its cache lacks the file."""
    if weights != "imagenet":
        if not (path := Path(weights).expanduser()).is_file():
            raise UserError(f"There is no weights file {path}. Use 'imagenet', or {_WAYS_OUT}.")
        return path
    if repository is None:
        raise UserError(
            f"No ImageNet weights exist for {model} with this stem. You can {_WAYS_OUT}."
        )

    from huggingface_hub import hf_hub_download

    with contextlib.suppress(FileNotFoundError):
        return Path(hf_hub_download(repository, _FILE_NAME, local_files_only=True))
    _log.info("Downloading %s from the Hugging Face hub", repository)
    try:
        return Path(hf_hub_download(repository, _FILE_NAME))
    except Exception as error:  # The hub's errors, and its HTTP client's, share no base class.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(
            f"Could not download {_FILE_NAME} from https://huggingface.co/{repository} ({cause}). "
            f"Check the connection and try again, {_WAYS_OUT}."
        ) from error


def load_timm_weights(
    backbone: keras.Model, path: Path, *, preactivation: bool, deep_stem: bool
) -> None:
    """Fills every weight of `backbone`, or fails. Group norm takes a norm's scale and offset."""
    try:
        tensors = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise UserError(f"{path} is not a safetensors file ({error}). Fetch it again.") from error

    module_name = _v2_module if preactivation else _v1_module
    values, misfits, used_modules = [], [], set()
    for layer in backbone.layers:
        for weight in layer.weights:
            used_modules.add(module := module_name(layer.name, deep_stem))
            key = f"{module}.{_PARAMETERS[weight.name]}"
            value = _to_keras_layout(tensors[key], weight.ndim) if key in tensors else None
            if value is None or value.shape != weight.shape:
                misfits.append(key)
            values.append((weight, value))
    unused = {key.rpartition(".")[0] for key in tensors} - used_modules - {"fc", "head.fc"}
    if misfits or unused:
        raise UserError(
            f"{path} is not for this {type(backbone).__name__}: it differs in "
            f"{first_few(misfits + sorted(unused))}. Use the file of the same timm model."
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
