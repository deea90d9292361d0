"""Finds keypoints in heatmaps, and gives each to its subject, much as MoveNet does.

A subject's own estimate says roughly where each of its K keypoints is. A heatmap says exactly
where such keypoints are, but not whose they are.
"""

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.outputs import Output, Parts
from zoo.ops.image.sampling import sample_bilinear
from zoo.ops.indexing import argmax, gather, top_k
from zoo.ops.precision import dtype_of

_AROUND = [(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)]
_REACH = 0.25  # Of a subject's side. A peak that far from the estimate counts for a quarter.
_NO_PEAK = -1e4  # A logit.
_MIN_SCORE = 0.002  # Without a better peak, the estimate stays.


def heatmap_loss(
    logits: Tensor, keypoints: Tensor, is_scored: Tensor, stride: int
) -> tuple[Tensor, Tensor]:
    """Returns the heatmaps' summed binary cross-entropy, and the number of labelled keypoints.

    Each keypoint shares a target of 1 among its four nearest cells, bilinearly. So the sum around
    a peak is the probability of a keypoint there, and the centroid is its place.

    Args:
        logits: `[B, h, w, K]`.
        keypoints: `[B, N, K, 3]` as x and y in pixels, and a visibility that is 0 if unlabelled.
        is_scored: Boolean `[B, h x w]`: the cells that learn where there is no keypoint.
    """
    batch, rows, columns, count = ops.shape(logits)
    dtype, subjects = dtype_of(logits), ops.shape(keypoints)[1]
    maps = ops.reshape(ops.moveaxis(logits, -1, 1), (batch * count, rows, columns, 1))
    points = ops.reshape(ops.swapaxes(keypoints, 1, 2), (batch * count, subjects, 3))
    shares = points[..., :2] / (stride * ops.cast(ops.array([columns, rows]), dtype))
    is_labelled = ops.cast(points[..., 2:] > 0, dtype)
    by_cell = ops.reshape(ops.sum(ops.softplus(logits), axis=-1), (batch, rows * columns))
    total = ops.sum(ops.where(is_scored, by_cell, 0))
    return total - ops.sum(is_labelled * sample_bilinear(maps, shares)), ops.sum(is_labelled)


def find_peaks(logits: Tensor, stride: int, count: int) -> Tensor:
    """Returns the M <= `count` highest peaks of each heatmap of `[B, h, w, K]`.

    The result is `[B, K, M, 3]`: x and y in pixels, and a probability.
    """
    batch, rows, columns, keypoints = ops.shape(logits)
    padded = ops.pad(logits, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=_NO_PEAK)
    heat = ops.sigmoid(padded)
    # By the logits, since a runtime's sigmoid may round two low cells to the same value.
    peaks = ops.where(logits >= ops.max_pool(padded, 3, 1), logits, _NO_PEAK)

    def by_keypoint(maps: Tensor, cells: int | Tensor) -> Tensor:
        return ops.reshape(ops.moveaxis(maps, -1, 1), (batch * keypoints, cells))

    heights, cells = top_k(by_keypoint(peaks, rows * columns), count)
    row, width = cells // columns, columns + 2
    column = cells - row * columns
    steps = ops.array(_AROUND, "int32")
    around = ((row + 1) * width + column + 1)[:, None] + (steps[:, :1] + steps[:, 1:] * width)
    table = by_keypoint(heat, (rows + 2) * width)
    shares = gather(table, ops.reshape(around, (batch * keypoints, -1)), batch_dims=1)
    shares = ops.reshape(shares, ops.shape(around))
    total = ops.maximum(ops.sum(shares, axis=1), 1e-12)
    x, y = (
        ops.cast(cell, dtype_of(heat))
        + 0.5
        + ops.sum(shares * ops.cast(step, dtype_of(heat)), 1) / total
        for cell, step in ((column, steps[:, :1]), (row, steps[:, 1:]))
    )
    probability = ops.where(heights > _NO_PEAK, ops.minimum(total, 1), 0)
    found = ops.stack([x * stride, y * stride, probability], axis=-1)
    return ops.reshape(found, (batch, keypoints, -1, 3))


def snap_to_peaks(estimates: Tensor, boxes: Tensor, peaks: Tensor) -> Tensor:
    """Moves each estimate to its best peak, which is one that is both high and near.

    Args:
        estimates: `[B, D, K, 2]`, of the subjects in `boxes`, `[B, D, 4]`.
        peaks: `[B, K, M, 3]`, from `find_peaks`.

    Returns:
        `[B, D, K, 3]`: x, y, and a score from 0 to 1.
    """
    batch, subjects, count, _ = ops.shape(estimates)
    estimates = ops.swapaxes(estimates, 1, 2)
    dx, dy = (estimates[..., axis, None] - peaks[:, :, None, :, axis] for axis in range(2))
    reach = ops.maximum(_REACH**2 * box_ops.area(boxes), 1)[:, None, :, None]
    fits = peaks[:, :, None, :, 2] * ops.square(reach / (reach + dx * dx + dy * dy))
    best = ops.reshape(argmax(fits, -1), (batch * count, subjects))
    places = gather(ops.reshape(peaks[..., :2], (batch * count, -1, 2)), best, batch_dims=1)
    scores = ops.max(fits, axis=-1, keepdims=True)
    places = ops.where(scores > _MIN_SCORE, ops.reshape(places, ops.shape(estimates)), estimates)
    return ops.swapaxes(ops.concatenate([places, scores], axis=-1), 1, 2)


class Keypoints(Output):
    """K keypoints for each detection, `[B, D, K, 3]` as x, y and a score."""

    def moved(self, values: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        places = values[..., :2] * scale[:, :, None] + shift[:, :, None]
        return ops.concatenate([places, values[..., 2:]], axis=-1)

    def joined(self, values: Tensor, parts: Parts) -> Tensor:
        """Takes each keypoint from the part that is surest of it, to `[T, D, K, 3]`."""
        is_surest = values[..., 2:] >= parts.maxima(values[..., 2:])
        return parts.maxima(ops.where(is_surest, values, -1e9))

    def distance(self, first: Tensor, second: Tensor, box: Tensor) -> Tensor:
        """Weighs the gaps by their scores, since an unsure keypoint may go to another peak."""
        gaps = ops.norm(first[:, :2] - second[:, :2], axis=-1) / ops.norm(box_ops.sides(box))
        return ops.mean(gaps * first[:, 2])
