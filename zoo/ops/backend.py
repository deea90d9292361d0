"""Holds what depends on Keras' back end. Models predict on any, and train on TensorFlow."""

import functools
import importlib
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import keras

from zoo.errors import UserError

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"

Tensor: TypeAlias = Any
"""A tensor of the back end."""
Tensors: TypeAlias = dict[str, Tensor]
Size: TypeAlias = Sequence[int] | Tensor
"""A (height, width): plain numbers where they are known while tracing, and else a tensor."""
StaticShape: TypeAlias = tuple[int | None, ...]
Function = TypeVar("Function", bound=Callable[..., Any])

if TYPE_CHECKING or ON_TENSORFLOW:
    import tensorflow as tf
else:

    class _Deferred(types.ModuleType):
        """Imports on first use, so that a machine with only JAX or PyTorch can load a model."""

        def __getattr__(self, name: str) -> Any:
            return getattr(importlib.import_module(self.__name__), name)

    tf = _Deferred("tensorflow")

__all__ = [
    "ON_TENSORFLOW",
    "Size",
    "StaticShape",
    "Tensor",
    "Tensors",
    "native_on_tensorflow",
    "require_tensorflow",
    "tf",
]


def native_on_tensorflow(native: Callable[..., Any]) -> Callable[[Function], Function]:
    """Makes a decorator that replaces a `keras.ops` function by `native` on TensorFlow.

    The decorated, portable function needs static shapes. It stays available as `__wrapped__`.
    """

    def decorate(portable: Function) -> Function:
        if not ON_TENSORFLOW:
            return portable
        swapped = functools.wraps(portable)(lambda *args, **kwargs: native(*args, **kwargs))
        return cast(Function, tf.autograph.experimental.do_not_convert(swapped))

    return decorate


def require_tensorflow(action: str) -> None:
    """Raises a `UserError` that names `action` unless the back end is TensorFlow."""
    if not ON_TENSORFLOW:
        raise UserError(
            f"{action} runs on TensorFlow alone, and Keras' back end is {keras.backend.backend()}. "
            "Set KERAS_BACKEND=tensorflow; the saved model then loads and predicts on any back end."
        )
