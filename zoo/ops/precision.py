"""Dtype helpers for the arithmetic that needs more than half precision."""

import keras
from keras import ops

from zoo.ops.backend import ON_TENSORFLOW, Tensor

WIDEST_FLOAT = "float64" if ON_TENSORFLOW else "float32"  # JAX has no float64 by default.


def dtype_of(tensor: Tensor) -> str:
    """Returns the name of the dtype of a tensor of any shape, on any back end."""
    return keras.backend.standardize_dtype(tensor.dtype)


def at_least_float32(tensor: Tensor) -> Tensor:
    """Casts a tensor of any shape to float32, unless it is float64."""
    tensor = ops.convert_to_tensor(tensor)
    return tensor if dtype_of(tensor) == "float64" else ops.cast(tensor, "float32")
