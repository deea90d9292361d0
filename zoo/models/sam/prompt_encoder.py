"""SAM's tokens for points and boxes."""

import math

import keras
from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.image.instances import pixel_grid
from zoo.ops.indexing import gather

PADDING, BACKGROUND, OBJECT, TOP_LEFT, BOTTOM_RIGHT = range(-1, 4)
"""The labels of points."""


class PromptEncoder(keras.Layer):
    """Embeds points and box corners as tokens."""

    def __init__(self, width: int) -> None:
        super().__init__(autocast=False)
        normal = keras.initializers.RandomNormal
        self.frequencies = self.add_weight(
            (2, width // 2), normal(stddev=1), trainable=False, name="frequencies"
        )
        self.not_a_point, self.no_mask, *self.point_kinds = (
            self.add_weight((1, width), normal(stddev=1), name=name)
            for name in ("not_a_point", "no_mask", "point0", "point1", "point2", "point3")
        )
        self.built = True

    def call(self, points: Tensor, labels: Tensor) -> Tensor:
        """Maps points `[P, K, 2]`, x and y in 0..1, and labels `[P, K]` to `[P, K, width]`."""
        kinds = gather(ops.concatenate([self.not_a_point, *self.point_kinds]), labels - PADDING)
        return kinds + ops.where(labels[..., None] == PADDING, 0, self._positions(points))

    def image_positions(self, grid: int) -> Tensor:
        """Returns the position embeddings of the image's cells, `[grid x grid, width]`."""
        centres = (ops.flip(pixel_grid((grid, grid)), -1) + 0.5) / grid
        return self._positions(ops.reshape(centres, (-1, 2)))

    def _positions(self, points: Tensor) -> Tensor:
        centred = ops.cast(2 * points - 1, self.variable_dtype)
        angles = 2 * math.pi * ops.matmul(centred, self.frequencies)
        return ops.concatenate([ops.sin(angles), ops.cos(angles)], axis=-1)
