"""Reads maps between their pixels, by gathers, which XLA and every export format have.

A point is x and y in shares of the map's sides, with (0, 0) at the outer corner of the first pixel.
"""

import itertools
from collections.abc import Callable
from typing import Any

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.indexing import gather
from zoo.ops.precision import dtype_of


def sample_bilinear(
    maps: Tensor, points: Tensor, decode: Callable[[Tensor], Tensor] = lambda rows: rows
) -> Tensor:
    """From `[B, H, W, C]` and `[B, P, 2]` to `[B, P, C]`, as PyTorch's `grid_sample`: 0 outside.

    Args:
        decode: Turns what was gathered into the floats to interpolate, as ids into one-hot rows.
    """
    batch, height, width, channels = ops.shape(maps)
    table = ops.reshape(maps, (batch, height * width, channels))
    total = None
    for (row, row_share), (column, column_share) in itertools.product(
        _neighbours(points[..., 1], height), _neighbours(points[..., 0], width)
    ):
        values = decode(gather(table, row * width + column, batch_dims=1))
        tap = values * ops.cast(row_share * column_share, dtype_of(values))[..., None]
        total = tap if total is None else total + tap
    return total


def cell_centres(rows: Any, columns: Any, dtype: str) -> Tensor:
    """The point of each cell of a map, row by row: `[rows x columns, 2]`."""
    y, x = (
        (ops.cast(ops.arange(length), dtype) + 0.5) / ops.cast(length, dtype)
        for length in (rows, columns)
    )
    both = [ops.tile(x[None], (rows, 1)), ops.tile(y[:, None], (1, columns))]
    return ops.reshape(ops.stack(both, axis=-1), (rows * columns, 2))


def _neighbours(shares: Tensor, length: Any) -> list[tuple[Tensor, Tensor]]:
    """Along one axis, the index and the weight of the pixel before each point and the one after."""
    length = ops.cast(length, dtype_of(shares))
    places = shares * length - 0.5
    before = ops.stop_gradient(ops.floor(places))
    neighbours = []
    for pixel, weight in (before, before + 1 - places), (before + 1, places - before):
        is_inside = (pixel >= 0) & (pixel < length)  # NaN is not, and so is no index.
        index = ops.cast(ops.where(is_inside, pixel, 0), "int32")
        neighbours.append((index, ops.where(is_inside, weight, 0)))
    return neighbours
