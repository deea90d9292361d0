"""Task-aligned assignment (Feng et al., 2021): the points that predict an object best learn it."""

from typing import NamedTuple

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.detection.boxes import centres, sides
from zoo.ops.indexing import gather, segment_max, segment_sum, top_k


class Assignment(NamedTuple):
    """The K points of each of N objects.

    Attributes:
        points: Indices into the P points, int32 `[B, N, K]`.
        targets: The score that each should give its object's class, `[B, N, K]`. It also weighs
            the point's other losses, and is 0 where the point does not learn the object.
    """

    points: Tensor
    targets: Tensor

    def gather(self, predictions: Tensor) -> Tensor:
        """Picks each object's points out of `[B, P, ...]`, to `[B, N, K, ...]`."""
        return gather(predictions, self.points, batch_dims=1)


def points_in_boxes(points: Tensor, boxes: Tensor, min_side: float) -> Tensor:
    """Returns boolean `[B, N, P]`: which of the points `[P, 2]` lie in boxes `[B, N, 4]`.

    Boxes are widened to `min_side`, so that one which is smaller than a cell still has a point.
    """
    x, y = (
        ops.abs(points[:, axis] - centres(boxes)[..., axis, None])
        <= ops.maximum(sides(boxes)[..., axis, None], min_side) / 2
        for axis in range(2)
    )
    return x & y


def assign(scores: Tensor, overlaps: Tensor, count: int) -> Assignment:
    """Gives each object its `count` best points, by `sqrt(score) * overlap ** 6`.

    It knows nothing of boxes, so any measure of overlap will do.

    Args:
        scores: Each point's probability of each object's class, `[B, N, P]`.
        overlaps: Of each point's prediction with each object, `[B, N, P]` in 0..1. It must be 0
            for padding, and for the points that may not learn the object.
    """
    scores, overlaps = ops.stop_gradient(scores), ops.stop_gradient(overlaps)
    cubes = overlaps * ops.square(overlaps)
    alignments, points = top_k(ops.sqrt(scores) * ops.square(cubes), count)
    overlaps = ops.where(alignments > 0, gather(overlaps, points, batch_dims=2), 0)

    # A point that several objects want goes to the one that it overlaps most. Equals share it.
    batch, _, total = ops.shape(scores)
    places = points + total * ops.arange(batch, dtype="int32")[:, None, None]
    is_best = overlaps >= gather(segment_max(overlaps, places, batch * total), places)
    claims = ops.cast(is_best & (overlaps > 0), overlaps.dtype)
    shares = ops.divide_no_nan(claims, gather(segment_sum(claims, places, batch * total), places))

    # An object's best point learns its best overlap, so a score comes to mean a box's quality.
    alignments, overlaps = alignments * claims, overlaps * claims
    ranks = ops.divide_no_nan(alignments, ops.max(alignments, axis=-1, keepdims=True))
    return Assignment(points, shares * ranks * ops.max(overlaps, axis=-1, keepdims=True))
