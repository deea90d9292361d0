"""Runs a network on evenly overlapping crops of one size, and merges its outputs."""

from collections.abc import Callable, Sequence

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.precision import dtype_of


def sliding_window(
    network: Callable[[Tensor], Tensor], images: Tensor, size: Sequence[int], step: int, cells: int
) -> Tensor:
    """Runs `network` on sliding windows of `[B, H, W, 3]`, and averages where they overlap.

    The result has the shape of `network(images)`, `[B, H / step x cells, W / step x cells, C]`.

    Args:
        network: Maps images to `cells` cells for each `step` pixels of a side.
        size: The crop size. Like the images' sides and the crops' offsets, a multiple of `step`.
    """
    batch, height, width, _ = ops.shape(images)
    down, across = _starts(height, size[0], step), _starts(width, size[1], step)
    sides = ops.minimum(height, size[0]), ops.minimum(width, size[1])
    counts = ops.shape(down)[0], ops.shape(across)[0]

    crops = ops.take(images, _places(down * step, sides[0]), axis=1)
    crops = ops.take(crops, _places(across * step, sides[1]), axis=2)
    crops = ops.reshape(crops, (batch, counts[0], sides[0], counts[1], sides[1], 3))
    maps = network(ops.reshape(ops.swapaxes(crops, 2, 3), (-1, *sides, 3)))

    _, rows, columns, channels = ops.shape(maps)
    maps = ops.reshape(maps, (batch, *counts, rows, columns, channels))
    shape = batch, channels, counts[0] * rows, counts[1] * columns
    planes, dtype = ops.reshape(ops.transpose(maps, (0, 5, 1, 3, 2, 4)), shape), dtype_of(maps)
    left = _averaging(_places(down * cells, rows), height // step * cells, dtype)
    right = _averaging(_places(across * cells, columns), width // step * cells, dtype)
    return ops.transpose(left @ planes @ ops.transpose(right), (0, 2, 3, 1))


def _starts(length: int | Tensor, side: int, step: int) -> Tensor:
    """Returns the offsets, in steps, of the fewest crops that cover `length`."""
    count, slack = (length + side - 1) // side, ops.maximum(length - side, 0) // step
    return ops.arange(count, dtype="int32") * slack // ops.maximum(count - 1, 1)


def _places(starts: Tensor, side: int | Tensor) -> Tensor:
    return ops.reshape(starts[:, None] + ops.arange(side, dtype="int32"), (-1,))


def _averaging(places: Tensor, length: int | Tensor, dtype: str) -> Tensor:
    is_there = ops.cast(ops.arange(length, dtype="int32")[:, None] == places, dtype)
    return is_there / ops.sum(is_there, axis=1, keepdims=True)
