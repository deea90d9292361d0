"""Upsampling that follows the edges of a finer map."""

import itertools
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

_OFFSETS = list(itertools.product(range(3), repeat=2))
_REACH = 0.55  # In cells: at first, about as wide as bilinear weights.


class GuidedUpsampling(keras.Layer):
    """From `[coarse, guide]`, `[B, h, w, C]` and `[B, zoom x h, zoom x w, D]`, to C at the latter.

    Each fine pixel takes a weighted mean of the 3x3 coarse cells around it. A cell weighs more the
    nearer it is, and the more the mean of its guide resembles the pixel's own. So a boundary can
    move to where the guide changes, but no value appears that the neighbourhood lacks.
    """

    def __init__(self, zoom: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.zoom = zoom
        gaps = ((np.arange(zoom)[:, None] + 0.5) / zoom + 0.5 - np.arange(3)) ** 2
        squares = (gaps[:, None, :, None] + gaps[None, :, None, :]).reshape(zoom**2, 9)
        self._nearness = -squares / (2 * _REACH**2)

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        coarse, guide = inputs
        batch, height, width, channels = ops.shape(coarse)
        cells, pixels, depth = batch * height * width, self.zoom**2, guide.shape[-1]

        def around(maps: tf.Tensor) -> tf.Tensor:
            # Not `tf.pad`, whose symmetric mode tf2onnx turns into a reflection.
            padded = tf.concat([maps[:, :1], maps, maps[:, -1:]], axis=1)
            padded = tf.concat([padded[:, :, :1], padded, padded[:, :, -1:]], axis=2)
            shifted = [padded[:, y : y - 2 or None, x : x - 2 or None] for y, x in _OFFSETS]
            return tf.reshape(tf.concat(shifted, axis=-1), (cells, 9, maps.shape[-1]))

        own = tf.reshape(tf.nn.space_to_depth(guide, self.zoom), (cells, pixels, depth))
        means = around(tf.reshape(tf.reduce_mean(own, axis=1), (batch, height, width, depth)))
        # Minus half the squared distance, without the pixel's own term, which the softmax drops.
        likeness = (
            tf.matmul(own, means, transpose_b=True) - tf.reduce_sum(means**2, -1)[:, None] / 2
        )
        mixed = tf.nn.softmax(likeness + self._nearness) @ around(coarse)
        return tf.nn.depth_to_space(
            tf.reshape(mixed, (batch, height, width, pixels * channels)), self.zoom
        )

    def compute_output_shape(self, shapes: list[tuple[Any, ...]]) -> tuple[Any, ...]:
        return (*shapes[1][:3], shapes[0][3])
