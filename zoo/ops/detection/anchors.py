"""Generates the anchor boxes of a dense detector."""

import itertools
from collections.abc import Sequence

from keras import ops

from zoo.ops.backend import Tensor


def anchor_grid(
    features: Tensor, stride: int, sizes: Sequence[float], ratios: Sequence[float]
) -> Tensor:
    """Returns float32 anchors `[H x W x sizes x ratios, 4]` on the cells of `[B, H, W, C]`.

    Args:
        sizes: The root of each anchor's area, in pixels.
        ratios: Height over width.
    """
    half_sides = [(s / r**0.5 / 2, s * r**0.5 / 2) for s, r in itertools.product(sizes, ratios)]
    shapes = ops.array([(-x, -y, x, y) for x, y in half_sides], "float32")
    _, height, width, _ = ops.shape(features)
    x, y = ops.meshgrid(
        *((ops.cast(ops.arange(n), "float32") + 0.5) * stride for n in (width, height))
    )
    cells = ops.reshape(ops.stack([x, y, x, y], axis=-1), (height * width, 1, 4))
    return ops.reshape(cells + shapes, (height * width * len(half_sides), 4))
