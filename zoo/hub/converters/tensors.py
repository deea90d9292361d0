"""Fills Keras' variables from a safetensors file of PyTorch's, exactly or not at all."""

import re
from collections.abc import Mapping
from pathlib import Path

import keras
import numpy as np
import safetensors.numpy

from zoo.engine.names import named_variables
from zoo.errors import UserError, first_few

Variables = dict[str, keras.Variable]
"""By the name of their tensor in a file."""

_PARAMETERS = {r"[./](kernel|gamma|embeddings)$": ".weight", "[./]beta$": ".bias", "/": "."}


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """Reads a safetensors file, or raises a `UserError`."""
    try:
        return safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise UserError(f"{path} is not a safetensors file ({error}). Fetch it again.") from error


def renamed(layer: keras.Layer, renames: Mapping[str, str]) -> Variables:
    """Returns the layer's weights by their PyTorch names, applying each of `renames` in turn."""
    weights, variables = set(map(id, layer.weights)), {}
    for name, variable in named_variables(layer).items():
        for pattern, replacement in (*renames.items(), *_PARAMETERS.items()):
            name = re.sub(pattern, replacement, name)
        if id(variable) in weights:  # Not the state of a random generator.
            variables[name] = variable
    return variables


def assign_tensors(
    variables: Variables, tensors: Mapping[str, np.ndarray], mismatch: str, unused: str = "^$"
) -> None:
    """Assigns each variable the tensor of its name, in Keras' layout.

    A missing, extra or misshapen tensor is an error, before any variable is changed.

    Args:
        mismatch: The message, with `{}` for what differs.
        unused: A pattern for the tensors that may be left over.
    """
    values = {k: _in_keras_layout(tensors[k], v) for k, v in variables.items() if k in tensors}
    faults = {
        "it lacks": [name for name in variables if name not in tensors],
        "it has the extra": [k for k in tensors if k not in variables and not re.search(unused, k)],
        "it has another shape for": [k for k, v in values.items() if v.shape != variables[k].shape],
    }
    if problems := [f"{fault} {first_few(names, 3)}" for fault, names in faults.items() if names]:
        raise UserError(mismatch.replace("{}", "; ".join(problems)))
    for name, value in values.items():
        variables[name].assign(value)


def _in_keras_layout(tensor: np.ndarray, variable: keras.Variable) -> np.ndarray:
    if variable.name != "kernel":
        return tensor
    if variable.ndim == 2 and tensor.shape[2:] == (1, 1):  # A dense layer for a 1x1 conv.
        tensor = tensor[..., 0, 0]
    if tensor.shape[1:2] == variable.shape[3:] == (1,):  # Depthwise.
        return tensor.transpose(2, 3, 0, 1)
    return tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor.T
