"""Non-maximum suppression of oriented boxes, by their true overlap.

No runtime has an op for it, and a loop over the kept boxes would take a third as long as a light
network. So each round settles several boxes. A box that no better undecided box overlaps is sure
to be kept, which gives exactly the result of the usual greedy loop.
"""

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.detection import oriented
from zoo.ops.detection.nms import batched_nms
from zoo.ops.indexing import ensure_shape, gather, top_k

_PER_ROUND = 26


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
    """Does what `batched_nms` does, on `[B, N, 5]`. It keeps D = min(`count`, N) boxes.

    Returns:
        The indices and the scores, `[B, D]`, and the weights `[B, D, N]` that average each kept box
        with those that overlap it most, and by more than `voting_iou`.
    """
    boxes, scores = (ops.stop_gradient(ops.cast(x, "float32")) for x in (boxes, scores))
    indices, iou_with_all = (
        ops.arange(ops.shape(scores)[1], dtype="int32"),
        oriented.iou_with(boxes[:, None]),
    )

    def is_unfinished(waiting: Tensor, *_: Tensor) -> Tensor:
        return ops.max(waiting) > 0

    def settle_some(
        waiting: Tensor, priority: Tensor, kept: Tensor, owners: Tensor, fits: Tensor
    ) -> list[Tensor]:
        """All five are `[B, N]`. `waiting` has the undecided boxes' scores, and else 0."""
        _, tried = top_k(waiting * priority, _PER_ROUND)
        own_boxes, own_scores, own_groups = (gather(x, tried, 1) for x in (boxes, waiting, groups))
        tried, own_scores = tried[..., None], own_scores[..., None]
        overlaps = iou_with_all(own_boxes) * _ones_if(
            ops.equal(own_groups[..., None], groups[:, None])
        )
        is_tied = ops.equal(waiting[:, None], own_scores) & (indices < tried)
        is_better = _ones_if((waiting[:, None] > own_scores) | is_tied)
        limit = iou_threshold if soft_sigma is None else 0
        is_sure = ops.max(overlaps * is_better, axis=2, keepdims=True) <= limit
        is_kept, is_tried = (
            _ones_if(is_sure & (own_scores > 0)),
            _ones_if(ops.equal(tried, indices)),
        )

        overlaps, newly_kept = overlaps * is_kept, ops.max(is_tried * is_kept, axis=1)
        most, kept = ops.max(overlaps, axis=1), kept + newly_kept * waiting
        if soft_sigma is None:
            waiting = waiting * (1 - newly_kept) * _ones_if(most <= iou_threshold)
        else:
            waiting = waiting * (1 - newly_kept) * ops.exp(-ops.sum(overlaps**2, 1) / soft_sigma)
        needed = ops.maximum(ops.min(top_k(kept, count)[0], 1, keepdims=True), score_threshold)
        nearest = ops.max(_ones_if(overlaps >= most[:, None]) * ops.cast(tried, "float32"), axis=1)
        state = (
            waiting * _ones_if(waiting > needed),
            ops.maximum(priority * (1 - ops.max(is_tried, axis=1)), 1),
            kept,
            ops.where(most > fits, nearest, owners),
            ops.maximum(most, fits),
        )
        return [ensure_shape(each, scores.shape) for each in state]

    # The boxes that NMS of the upright ones keeps are likely to be sure, and so are tried first.
    upright = oriented.upright(boxes)
    likely, _ = batched_nms(
        upright - ops.min(upright),
        scores,
        groups,
        count,
        iou_threshold=iou_threshold,
        score_threshold=score_threshold,
    )
    priority = 1 + 1e6 * ops.max(_ones_if(ops.equal(likely[..., None], indices)), axis=1)
    waiting, zeros = scores * _ones_if(scores > score_threshold), ops.zeros_like(scores)
    start = [
        ensure_shape(e, scores.shape)
        for e in (waiting, priority, zeros, zeros - 1, zeros + voting_iou)
    ]
    _, _, final_scores, owners, _ = ops.while_loop(is_unfinished, settle_some, start)

    kept_scores, kept = top_k(final_scores, count)
    is_voter = ops.equal(kept[..., None], ops.cast(owners, "int32")[:, None])
    is_voter |= ops.equal(kept[..., None], indices)
    votes = _ones_if(is_voter) * ops.maximum(ops.square(scores), 1e-30)[:, None]
    return kept, kept_scores, votes / ops.sum(votes, axis=-1, keepdims=True)


def _ones_if(condition: Tensor) -> Tensor:
    return ops.cast(condition, "float32")
