"""Non-maximum suppression, with outputs of a fixed shape."""

import inspect

from keras import ops

from zoo.ops import native
from zoo.ops.backend import Tensor, native_on_tensorflow
from zoo.ops.detection.boxes import has_area, iou
from zoo.ops.indexing import argmax, gather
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
    batch, length = ops.shape(scores)

    def keep_the_best(place: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        waiting, indices, kept = state
        best = argmax(waiting, 1)[:, None]
        score, overlaps = gather(waiting, best, 1), iou(gather(boxes, best, 1), boxes)[:, 0]
        if soft_sigma is None:
            waiting = ops.where(overlaps > iou_threshold, 0, waiting)
        else:
            waiting = waiting * ops.exp(-(overlaps**2) / soft_sigma)
        is_here = (ops.arange(count, dtype="int32") == place) & (score > score_threshold)
        return (
            ops.where(ops.arange(length, dtype="int32") == best, 0, waiting),
            ops.where(is_here, best, indices),
            ops.where(is_here, score, kept),
        )

    nothing = ops.zeros((batch, count), "int32"), ops.zeros((batch, count), "float32")
    return ops.fori_loop(0, count, keep_the_best, (scores, *nothing))[1:]
