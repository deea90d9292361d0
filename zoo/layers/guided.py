"""Upsampling that follows the edges of a finer map."""

import itertools
from typing import Any

import keras
import numpy as np
from keras import ops

from zoo.ops.backend import StaticShape, Tensor
from zoo.ops.precision import dtype_of

_OFFSETS = list(itertools.product(range(3), repeat=2))
_REACH = 0.55  # In cells: at first, about as wide as bilinear weights.


class GuidedUpsampling(keras.Layer):
    """Upsamples a coarse map by `zoom`, along the edges of a finer guide.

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

    def call(self, inputs: list[Tensor]) -> Tensor:
        """Upsamples `[B, h, w, C]` by a guide `[B, H, W, D]`, to `[B, H, W, C]`; H is zoom x h."""
        coarse, guide = inputs
        batch, height, width, channels = ops.shape(coarse)
        cells, pixels, depth = batch * height * width, self.zoom**2, guide.shape[-1]

        def around(maps: Tensor) -> Tensor:
            # Not a `pad`, whose symmetric mode tf2onnx turns into a reflection.
            padded = ops.concatenate([maps[:, :1], maps, maps[:, -1:]], axis=1)
            padded = ops.concatenate([padded[:, :, :1], padded, padded[:, :, -1:]], axis=2)
            shifted = [padded[:, y : y - 2 or None, x : x - 2 or None] for y, x in _OFFSETS]
            return ops.reshape(ops.concatenate(shifted, axis=-1), (cells, 9, maps.shape[-1]))

        guide_pixels = ops.reshape(ops.space_to_depth(guide, self.zoom), (cells, pixels, depth))
        means = around(ops.reshape(ops.mean(guide_pixels, axis=1), (batch, height, width, depth)))
        # Minus half the squared distance, without the pixel's own term, which the softmax drops.
        similarity = (
            guide_pixels @ ops.transpose(means, (0, 2, 1)) - ops.sum(means**2, -1)[:, None] / 2
        )
        weights = ops.softmax(similarity + ops.array(self._nearness, dtype_of(similarity)))
        mixed = ops.reshape(weights @ around(coarse), (batch, height, width, pixels * channels))
        return ops.depth_to_space(mixed, self.zoom)

    def compute_output_shape(self, shapes: list[StaticShape]) -> StaticShape:
        return (*shapes[1][:3], shapes[0][3])
