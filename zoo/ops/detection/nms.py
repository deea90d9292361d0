"""Non-maximum suppression, with outputs of a fixed shape."""

import inspect
from collections.abc import Callable

from keras import ops

from zoo.ops import native
from zoo.ops.backend import Tensor, native_on_tensorflow
from zoo.ops.detection import oriented
from zoo.ops.detection.boxes import has_area, iou
from zoo.ops.indexing import argmax, ensure_shape, gather
from zoo.ops.kernels import use_xla_kernels


def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    groups: Tensor,
    count: int,
    *,
    iou_threshold: float,
    score_threshold: float = 0.0,
    soft_sigma: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Keeps the `count` best boxes, suppressing any that overlaps a kept one of its group.

    Args:
        boxes: `[B, N, 4]`, with no negative coordinate. Those without area are dropped.
        scores: Probabilities, `[B, N]`.
        groups: Integers, `[B, N]`: classes, or feature levels.
        iou_threshold: A box that overlaps a kept one by more than this is dropped.
        score_threshold: Only higher scores are kept.
        soft_sigma: Soft-NMS: in place of dropping a box, each overlap multiplies its score by
            `exp(-iou² / soft_sigma)`.

    Returns:
        Indices into N and their float32 scores, best first, `[B, count]`. Padding scores 0.
    """
    scores = ops.where(has_area(boxes), scores, 0)
    boxes, scores, groups = (
        ops.stop_gradient(ops.cast(x, "float32")) for x in (boxes, scores, groups)
    )
    # Moving the groups apart lets one pass serve them all.
    apart = boxes + groups[..., None] * (ops.max(boxes, (1, 2), keepdims=True) + 1)
    # XLA's version of TensorFlow's op waits for the host once for each box of each image.
    suppress = inspect.unwrap(greedy_nms) if use_xla_kernels() else greedy_nms
    return suppress(apart, scores, count, iou_threshold, score_threshold, soft_sigma)


def vote_on_boxes(
    boxes: Tensor, scores: Tensor, groups: Tensor, kept: Tensor, iou_threshold: float
) -> Tensor:
    """Averages each kept box with those of its group that overlap it (Gidaris and Komodakis, 2015).

    It takes the arguments of `batched_nms`, and the indices `[B, D]` that it `kept`. The result is
    `[B, D, 4]`.
    """
    own_boxes, own_groups = (gather(x, kept, batch_dims=1) for x in (boxes, groups))
    is_voter = (iou(own_boxes, boxes) > iou_threshold) & ops.equal(
        own_groups[:, :, None], groups[:, None]
    )
    votes = ops.cast(is_voter, boxes.dtype) * ops.square(ops.cast(scores, boxes.dtype))[:, None]
    return votes @ boxes / ops.maximum(ops.sum(votes, axis=-1, keepdims=True), 1e-30)


@native_on_tensorflow(native.greedy_nms)
def greedy_nms(
    boxes: Tensor,
    scores: Tensor,
    count: int,
    iou_threshold: float,
    score_threshold: float,
    soft_sigma: float | None,
) -> tuple[Tensor, Tensor]:
    """Runs `batched_nms` on one group: `[B, N, 4]` and `[B, N]` give two `[B, count]`."""

    def overlaps_with(best: Tensor) -> Tensor:
        return iou(gather(boxes, best, 1), boxes)[:, 0]

    return _suppress(overlaps_with, scores, count, iou_threshold, score_threshold, soft_sigma)[:2]


def oriented_nms(
    boxes: Tensor,
    scores: Tensor,
    groups: Tensor,
    count: int,
    *,
    iou_threshold: float,
    score_threshold: float = 0.0,
    soft_sigma: float | None = None,
    voting_iou: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Does what `batched_nms` does on oriented boxes, `[B, N, 5]`, by their true overlap.

    Returns:
        The indices and the scores, `[B, count]`, and the weights `[B, count, N]` that average each
        kept box with those that it overlaps by more than `voting_iou`.
    """
    boxes, scores = (ops.stop_gradient(ops.cast(x, "float32")) for x in (boxes, scores))
    iou_with_all = oriented.iou_with(boxes)

    def overlaps_with(best: Tensor) -> Tensor:
        is_alike = ops.equal(gather(groups, best, 1), groups)
        return iou_with_all(gather(boxes, best, 1)[:, 0]) * ops.cast(is_alike, "float32")

    kept, kept_scores, owners = _suppress(
        overlaps_with, scores, count, iou_threshold, score_threshold, soft_sigma, voting_iou
    )
    is_voter = ops.equal(owners[:, None], ops.arange(count, dtype="int32")[:, None])
    is_voter |= ops.equal(kept[..., None], ops.arange(ops.shape(scores)[1], dtype="int32"))
    votes = ops.cast(is_voter, "float32") * ops.maximum(ops.square(scores), 1e-30)[:, None]
    return kept, kept_scores, votes / ops.sum(votes, axis=-1, keepdims=True)


def _suppress(
    overlaps_with: Callable[[Tensor], Tensor],
    scores: Tensor,
    count: int,
    iou_threshold: float,
    score_threshold: float,
    soft_sigma: float | None,
    voting_iou: float | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Keeps the best of `[B, N]` candidates, one at a time, for all images at once.

    Args:
        overlaps_with: Maps an index for each image, `[B, 1]`, to its overlaps, `[B, N]`.

    Returns:
        The kept indices and their scores, `[B, count]`. Then, for each candidate, the place of the
        first kept one that overlaps it by more than `voting_iou`, or else `count`: `[B, N]`.
    """
    batch, length = ops.shape(scores)
    places, candidates = (ops.arange(n, dtype="int32") for n in (count, length))

    def is_unfinished(place: Tensor, waiting: Tensor, *_: Tensor) -> Tensor:
        if use_xla_kernels():  # A test of the scores would wait for the host at each step.
            return place < count
        return (place < count) & (ops.max(waiting) > score_threshold)

    def keep_the_best(
        place: Tensor, waiting: Tensor, indices: Tensor, kept: Tensor, owners: Tensor
    ) -> tuple[Tensor, ...]:
        best = argmax(waiting, 1)[:, None]
        score, overlaps = gather(waiting, best, 1), overlaps_with(best)
        if soft_sigma is None:
            waiting = ops.where(overlaps > iou_threshold, 0, waiting)
        else:
            waiting = waiting * ops.exp(-(overlaps**2) / soft_sigma)
        if voting_iou is not None:
            owners = ops.where(overlaps > voting_iou, ops.minimum(owners, place), owners)
        is_here = ops.equal(places, place) & (score > score_threshold)
        return (
            place + 1,
            ensure_shape(ops.where(ops.equal(candidates, best), 0, waiting), scores.shape),
            ensure_shape(ops.where(is_here, best, indices), indices.shape),
            ensure_shape(ops.where(is_here, score, kept), kept.shape),
            ensure_shape(owners, scores.shape),
        )

    nothing = ops.zeros((batch, count), "int32"), ops.zeros((batch, count), "float32")
    start = ops.array(0, "int32"), scores, *nothing, ops.zeros_like(scores, "int32") + count
    return tuple(ops.while_loop(is_unfinished, keep_the_best, start)[2:])
