"""Cuts a large image into overlapping tiles, and runs a function on one tile at a time."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from zoo.errors import UserError
from zoo.ops.backend import Size, Tensor, Tensors
from zoo.ops.image.resizing import pad
from zoo.ops.indexing import ensure_shape, gather
from zoo.ops.loops import map_batch


class Axis(NamedTuple):
    """The n tiles along one side of an image.

    Attributes:
        starts: Each tile's first pixel, int32 `[n]`.
        borders: Int32 `[n + 1]`. The pixels between two lie nearest to the middle of that tile.
    """

    count: Any
    starts: Tensor
    borders: Tensor


@dataclasses.dataclass(frozen=True)
class Tiling:
    """Tiles of `size`, (height, width) in the image's pixels, which share `overlap` of a side.

    They are spread evenly from edge to edge, so they may share more.
    """

    size: tuple[int, int]
    overlap: float = 0.25

    def __post_init__(self) -> None:
        if not (0 <= self.overlap < 1 and min(self.size) > 0):
            raise UserError(f"Tiles need a positive size, and an overlap below 1. Got {self}.")

    def axes(self, size: Size) -> tuple[Axis, Axis]:
        """Returns the R rows and the C columns of tiles in an image of `size`."""
        return self._axis(size[0], self.size[0]), self._axis(size[1], self.size[1])

    def map(
        self, function: Callable[[Tensors], Tensors], batch: Tensors, dtypes: Mapping[str, str]
    ) -> Tensors:
        """Runs `function` on each tile, and stacks its `[1, ...]` outputs to `[B x R x C, ...]`.

        Args:
            batch: An "image", RGB `[B, H, W, 3]`, and any maps of labels, `[B, H, W]`. `function`
                gets a tile of each, with B = 1. An image that is smaller than a tile is padded, so
                that it is not enlarged more than a tile would be.
        """
        count, *size = ops.shape(batch["image"])[:3]
        down, across = self.axes(size)
        images, rows, columns = tile_places(count, down, across)
        places = {"image": images, "top": gather(ops.array(down.starts), rows)}
        places["left"] = gather(ops.array(across.starts), columns)

        def on_tile(place: Tensors) -> Tensors:
            tile = {name: self._cut(maps, **place) for name, maps in batch.items()}
            outputs = function(tile)
            return {name: ops.cast(outputs[name][0], dtype) for name, dtype in dtypes.items()}

        return map_batch(on_tile, places, dtypes)

    def map_pixels(
        self, function: Callable[[Tensors], Tensors], batch: Tensors, dtypes: Mapping[str, str]
    ) -> Tensors:
        """Does `map` for outputs `[1, h, w]`, and joins them to `[B, H, W]`.

        Each pixel is taken from the tile in which it lies farthest from the edge.
        """
        count, height, width, _ = ops.shape(batch["image"])
        down, across = self.axes((height, width))
        rows = _stacked_pixels(down, height, self.size[0])
        columns = _stacked_pixels(across, width, self.size[1])

        def joined(tiles: Tensor) -> Tensor:
            grid = ops.reshape(tiles, (count * down.count, across.count, *self.size))
            side_by_side = ops.reshape(
                ops.swapaxes(grid, 1, 2),
                (count, down.count * self.size[0], across.count * self.size[1]),
            )
            return ops.take(ops.take(side_by_side, rows, axis=1), columns, axis=2)

        return {name: joined(tiles) for name, tiles in self.map(function, batch, dtypes).items()}

    def _axis(self, length: int | Tensor, side: int) -> Axis:
        xp: Any = ops if ops.is_tensor(length) else np
        step, slack = max(int(side * (1 - self.overlap)), 1), xp.maximum(length - side, 0)
        count = 1 + (slack + step - 1) // step
        starts = xp.arange(count, dtype="int32") * slack // xp.maximum(count - 1, 1)
        seams = (starts[:-1] + starts[1:] + side) // 2
        borders = xp.concatenate([starts[:1], seams, starts[:1] + length])
        if xp is np:
            return Axis(int(count), starts.astype(np.int32), borders.astype(np.int32))
        return Axis(count, starts, borders)

    def _cut(self, maps: Tensor, image: Tensor, top: Tensor, left: Tensor) -> Tensor:
        height, width = self.size
        part = maps[image : image + 1, top : top + height, left : left + width]
        bottom, right = height - ops.shape(part)[1], width - ops.shape(part)[2]
        if len(maps.shape) == 3:
            return ensure_shape(ops.pad(part, [(0, 0), (0, bottom), (0, right)]), (1, *self.size))
        return ensure_shape(pad(ops.cast(part, "float32"), bottom, right), (1, *self.size, 3))


def tile_places(images: int | Tensor, down: Axis, across: Axis) -> tuple[Tensor, Tensor, Tensor]:
    """Returns each tile's image, row and column, int32 `[B x R x C]`, in the order of `map`."""
    tiles = ops.arange(images * down.count * across.count, dtype="int32")
    rows = tiles // across.count
    return rows // down.count, rows % down.count, tiles % across.count


def _stacked_pixels(axis: Axis, length: int | Tensor, side: int) -> Tensor:
    """Returns where each pixel lies, `[length]`, once the tiles are laid end to end."""
    pixels = ops.arange(length, dtype="int32")
    tiles = ops.sum(ops.cast(pixels[:, None] >= ops.array(axis.borders[1:]), "int32"), axis=1)
    return tiles * side + pixels - gather(ops.array(axis.starts), tiles)
