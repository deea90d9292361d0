"""RoIAlign over a feature pyramid.

It is a weighted sum of rows of the flattened maps. `tf.image.crop_and_resize` will not do: XLA
cannot compile it, and on a CPU its gradient is wrong where boxes overlap.
"""

from collections.abc import Mapping

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.cpu.sparse import sparse_weighted_rows
from zoo.ops.detection.boxes import area
from zoo.ops.indexing import gather, weighted_rows
from zoo.ops.kernels import use_tuned_kernels

_SAMPLES = 2  # Along each side of an output cell.
_CANONICAL_SIDE, _CANONICAL_STRIDE = 224, 16


def roi_align(maps: Mapping[int, Tensor], boxes: Tensor, size: int) -> Tensor:
    """Resamples each box from the level that suits its area, to `[B, R, size, size, C]`.

    Equals torchvision's with `aligned=True` and `sampling_ratio=2`. Boxes get no gradient.

    Args:
        maps: `[B, H, W, C]` by stride, finest first.
        boxes: `[B, R, 4]`, in pixels of the image.
    """
    levels, boxes = list(maps.values()), ops.stop_gradient(boxes)
    batch, count, _ = ops.shape(boxes)
    channels = levels[0].shape[-1]
    table = ops.concatenate([ops.reshape(x, (-1, channels)) for x in levels], axis=0)

    level = _level_of(boxes, list(maps))
    heights, widths = ops.unstack(ops.array([ops.shape(x)[1:3] for x in levels]), axis=1)
    first_rows = batch * (ops.cumsum(heights * widths) - heights * widths)
    height, width, first_row, stride = (
        gather(by_level, level) for by_level in (heights, widths, first_rows, ops.array(list(maps)))
    )
    first_row += ops.arange(batch, dtype="int32")[:, None] * height * width
    left, top, right, bottom = ops.unstack(
        boxes / ops.cast(stride, boxes.dtype)[..., None], axis=-1
    )
    rows, row_weights = _taps(top, bottom, height, size)
    columns, column_weights = _taps(left, right, width, size)
    rows = first_row[..., None, None] + rows * width[..., None, None]

    # Each tap of a cell's row with each of its column: [B x R, size, size, taps, taps].
    taps = 2 * _SAMPLES
    down, across = (-1, size, 1, taps, 1), (-1, 1, size, 1, taps)
    indices = ops.reshape(rows, down) + ops.reshape(columns, across)
    weights = ops.reshape(row_weights, down) * ops.reshape(column_weights, across)
    summed = sparse_weighted_rows if use_tuned_kernels() else weighted_rows
    cells = summed(table, *(ops.reshape(x, (-1, taps**2)) for x in (indices, weights)))
    return ops.reshape(cells, (batch, count, size, size, channels))


def _level_of(boxes: Tensor, strides: list[int]) -> Tensor:
    """Assigns each box to a pyramid level.

    A box of 224 pixels reads stride 16, one of half that side stride 8, and so on.
    """
    if len(strides) == 1:  # In OpenVINO, a sum over no values is not 0.
        return ops.zeros_like(boxes[..., 0], "int32")
    smallest_sides = [_CANONICAL_SIDE * stride / _CANONICAL_STRIDE for stride in strides[1:]]
    reaches = area(boxes)[..., None] >= ops.array(smallest_sides, boxes.dtype) ** 2
    return ops.sum(ops.cast(reaches, "int32"), axis=-1)


def _taps(start: Tensor, end: Tensor, length: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Returns the pixels that each cell reads on one axis, and weights, `[B, R, size, taps]`."""
    fractions = (ops.arange(size * _SAMPLES, dtype=start.dtype) + 0.5) / (size * _SAMPLES)
    points = start[..., None] + fractions * (end - start)[..., None] - 0.5
    last = ops.cast(length - 1, start.dtype)[..., None]
    is_near = (points >= -1) & (points <= last + 1)
    points = ops.where(is_near, ops.minimum(ops.maximum(points, 0), last), 0)
    before = ops.floor(points)
    pixels = ops.cast(ops.stack([before, ops.minimum(before + 1, last)], axis=-1), "int32")
    weights = ops.stack([1 - (points - before), points - before], axis=-1)
    weights *= ops.cast(is_near, start.dtype)[..., None] / _SAMPLES
    shape = (*ops.shape(start), size, 2 * _SAMPLES)
    return ops.reshape(pixels, shape), ops.reshape(weights, shape)
