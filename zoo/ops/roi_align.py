"""RoIAlign over a feature pyramid.

It is a weighted sum of rows of the flattened maps. `tf.image.crop_and_resize` will not do: XLA
cannot compile it, and on a CPU its gradient is wrong where boxes overlap.
"""

from collections.abc import Mapping

import tensorflow as tf
from keras import ops

from zoo.ops.boxes import area
from zoo.ops.kernels import use_tuned_kernels
from zoo.ops.precision import at_least_float32

_SAMPLES = 2  # Along each side of an output cell.
_CANONICAL_SIDE, _CANONICAL_STRIDE = 224, 16


def roi_align(maps: Mapping[int, tf.Tensor], boxes: tf.Tensor, size: int) -> tf.Tensor:
    """Resamples each box from the level that suits its area, to `[B, R, size, size, C]`.

    Equals torchvision's with `aligned=True` and `sampling_ratio=2`. Boxes get no gradient.

    Args:
        maps: `[B, H, W, C]` by stride, finest first.
        boxes: `[B, R, 4]`, in pixels of the image.
    """
    levels, boxes = list(maps.values()), tf.stop_gradient(boxes)
    batch, count, _ = ops.shape(boxes)
    channels = levels[0].shape[-1]
    table = tf.concat([tf.reshape(each, (-1, channels)) for each in levels], axis=0)

    level = _level_of(boxes, list(maps))
    heights, widths = tf.unstack(tf.stack([tf.shape(each)[1:3] for each in levels]), axis=1)
    first_rows = tf.cumsum(batch * heights * widths, exclusive=True)
    height, width, first_row, stride = (
        tf.gather(each, level) for each in (heights, widths, first_rows, list(maps))
    )
    first_row += tf.range(batch)[:, None] * height * width
    left, top, right, bottom = tf.unstack(boxes / tf.cast(stride, boxes.dtype)[..., None], axis=-1)
    rows, row_weights = _taps(top, bottom, height, size)
    columns, column_weights = _taps(left, right, width, size)
    rows = first_row[..., None, None] + rows * width[..., None, None]

    # Each tap of a cell's row with each of its column: [B x R, size, size, taps, taps].
    taps = 2 * _SAMPLES
    down, across = (-1, size, 1, taps, 1), (-1, 1, size, 1, taps)
    indices = tf.reshape(rows, down) + tf.reshape(columns, across)
    weights = tf.reshape(row_weights, down) * tf.reshape(column_weights, across)
    cells = _weighted_rows(table, *(tf.reshape(each, (-1, taps**2)) for each in (indices, weights)))
    return tf.reshape(cells, (batch, count, size, size, channels))


def _level_of(boxes: tf.Tensor, strides: list[int]) -> tf.Tensor:
    """A box of 224 pixels reads stride 16, one of half that side stride 8, and so on."""
    smallest_sides = [_CANONICAL_SIDE * stride / _CANONICAL_STRIDE for stride in strides[1:]]
    reaches = area(boxes)[..., None] >= tf.constant(smallest_sides, boxes.dtype) ** 2
    return tf.reduce_sum(tf.cast(reaches, tf.int32), axis=-1)


def _taps(
    start: tf.Tensor, end: tf.Tensor, length: tf.Tensor, size: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Along one axis, the pixels that each cell reads and their weights: `[B, R, size, taps]`."""
    fractions = (tf.range(size * _SAMPLES, dtype=start.dtype) + 0.5) / (size * _SAMPLES)
    points = start[..., None] + fractions * (end - start)[..., None] - 0.5
    last = tf.cast(length - 1, start.dtype)[..., None]
    is_near = (points >= -1) & (points <= last + 1)
    points = tf.where(is_near, tf.minimum(tf.maximum(points, 0), last), 0)
    before = tf.floor(points)
    pixels = tf.cast(tf.stack([before, tf.minimum(before + 1, last)], axis=-1), tf.int32)
    weights = tf.stack([1 - (points - before), points - before], axis=-1)
    weights *= tf.cast(is_near, start.dtype)[..., None] / _SAMPLES
    shape = (*ops.shape(start), size, 2 * _SAMPLES)
    return tf.reshape(pixels, shape), tf.reshape(weights, shape)


def _weighted_rows(table: tf.Tensor, indices: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """From `[P, C]` to `[N, C]`, each row a sum over `indices` and `weights`, both `[N, K]`."""
    if not use_tuned_kernels():
        return tf.einsum("nk,nkc->nc", tf.cast(weights, table.dtype), tf.gather(table, indices))
    # A sparse product never holds the gathered rows, which are K times the size of the result.
    count, taps = ops.shape(indices)
    places = tf.stack([tf.range(count * taps) // taps, tf.reshape(indices, [-1])], axis=1)
    precise = at_least_float32(table)
    product = tf.raw_ops.SparseTensorDenseMatMul(
        a_indices=places,
        a_values=tf.cast(tf.reshape(weights, [-1]), precise.dtype),
        a_shape=tf.cast(tf.stack([count, tf.shape(table)[0]]), tf.int64),
        b=precise,
    )
    return tf.cast(product, table.dtype)
