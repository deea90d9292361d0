"""Guards convolutions against a last batch that leaves a replica without a sample.

TensorFlow's kernels return garbage for the gradient, and oneDNN's an output of the input's shape.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras

from zoo.engine import keras_hooks
from zoo.ops import replicas
from zoo.ops.backend import tf

_CONVS = (
    keras.layers.Conv2D,
    keras.layers.Conv2DTranspose,
    keras.layers.DepthwiseConv2D,
    keras.layers.SeparableConv2D,
)


def guard_empty_batches(model: keras.Model) -> None:
    """Has each conv run on one blank sample in place of none, and drop the result."""
    for layer in keras_hooks.sublayers(model, recursive=True):
        if isinstance(layer, _CONVS) and "call" not in vars(layer):
            layer.call = _on_one_at_least(layer.call)


def _on_one_at_least(call: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    def guarded(inputs: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
        if replicas.count() == 1 or inputs.shape[0]:
            return call(inputs, *args, **kwargs)
        count = tf.shape(inputs)[0]
        padded = tf.pad(inputs, [(0, tf.maximum(1 - count, 0)), (0, 0), (0, 0), (0, 0)])
        return call(tf.ensure_shape(padded, [None, *inputs.shape[1:]]), *args, **kwargs)[:count]

    return guarded
