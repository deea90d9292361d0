"""Reads maps between their pixels, by gathers, which XLA and every export format have.

A point is x and y as fractions of the map's sides, with (0, 0) at its top left corner.
"""

import itertools
from collections.abc import Callable

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.indexing import gather
from zoo.ops.precision import dtype_of


def sample_bilinear(
    maps: Tensor, points: Tensor, decode: Callable[[Tensor], Tensor] = lambda rows: rows
) -> Tensor:
    """Samples `[B, H, W, C]` at `[B, P, 2]` points, to `[B, P, C]`, as PyTorch's `grid_sample`.

    Outside the map, values are 0.

    Args:
        decode: Turns what was gathered into the floats to interpolate, as ids into one-hot rows.
    """
    batch, height, width, channels = ops.shape(maps)
    table = ops.reshape(maps, (batch, height * width, channels))
    total = None
    for (row, row_weight), (column, column_weight) in itertools.product(
        _neighbours(points[..., 1], height), _neighbours(points[..., 0], width)
    ):
        values = decode(gather(table, row * width + column, batch_dims=1))
        tap = values * ops.cast(row_weight * column_weight, dtype_of(values))[..., None]
        total = tap if total is None else total + tap
    return total


def cell_centres(rows: int | Tensor, columns: int | Tensor, dtype: str) -> Tensor:
    """Returns the centre of each cell of a map, row by row, `[rows x columns, 2]`."""
    y, x = (
        (ops.cast(ops.arange(length), dtype) + 0.5) / ops.cast(length, dtype)
        for length in (rows, columns)
    )
    both = [ops.tile(x[None], (rows, 1)), ops.tile(y[:, None], (1, columns))]
    return ops.reshape(ops.stack(both, axis=-1), (rows * columns, 2))


def _neighbours(fractions: Tensor, length: int | Tensor) -> list[tuple[Tensor, Tensor]]:
    """Returns the index and weight of the pixels before and after each point, on one axis."""
    length = ops.cast(length, dtype_of(fractions))
    places = fractions * length - 0.5
    before = ops.stop_gradient(ops.floor(places))
    neighbours = []
    for pixel, weight in (before, before + 1 - places), (before + 1, places - before):
        is_inside = (pixel >= 0) & (pixel < length)  # NaN is not, and so is no index.
        index = ops.cast(ops.where(is_inside, pixel, 0), "int32")
        neighbours.append((index, ops.where(is_inside, weight, 0)))
    return neighbours
