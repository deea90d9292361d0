"""The region proposal network, which is the first stage of the R-CNNs."""

from collections.abc import Sequence

from keras import ops

from zoo.engine.phase import Losses
from zoo.losses import LossTerm
from zoo.losses.detection import box_loss
from zoo.models.detection.anchors import BOX_WEIGHTS, AnchorOutputs, concatenate_levels
from zoo.ops.backend import Tensor
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.matching import match, sample
from zoo.ops.detection.nms import batched_nms
from zoo.ops.indexing import gather, top_k

_POSITIVE_IOU, _NEGATIVE_IOU = 0.7, 0.3
_ANCHORS_PER_IMAGE = 256
_NMS_IOU = 0.7


def generate_proposals(
    levels: Sequence[AnchorOutputs], size: Tensor, per_level: int, count: int
) -> Tensor:
    """Returns the `count` best regions, `[B, count, 4]`, of each level's `per_level` best.

    They lie within `size`, (height, width), and carry no gradient. Padding has no area.
    """
    by_level = []
    for number, (anchors, logits, deltas) in enumerate(levels):
        best, indices = top_k(ops.stop_gradient(logits[..., 0]), per_level)
        deltas = gather(ops.stop_gradient(deltas), indices, batch_dims=1)
        boxes = box_ops.decode(deltas, gather(anchors[0], indices), BOX_WEIGHTS)
        by_level.append((boxes, best, ops.zeros_like(indices) + number))
    boxes, logits, groups = (
        ops.concatenate(parts, axis=1) for parts in zip(*by_level, strict=True)
    )
    boxes = box_ops.clip(boxes, size)
    # Any rising map into (0, 1) will do, and a sigmoid would round the confident ones to a tie.
    scores = 0.5 + ops.softsign(logits) / 2
    kept, scores = batched_nms(boxes, scores, groups, count, iou_threshold=_NMS_IOU)
    return ops.where(scores[..., None] > 0, gather(boxes, kept, batch_dims=1), 0)


def proposal_losses(levels: Sequence[AnchorOutputs], objects: Tensor) -> Losses:
    """Returns the RPN's losses on a sample of anchors. `objects` are boxes, `[B, N, 4]`."""
    anchors, logits, deltas = concatenate_levels(levels)
    matches = match(objects, anchors, _POSITIVE_IOU, _NEGATIVE_IOU, keep_best=1)
    indices, (object_index, is_positive, is_negative) = sample(
        matches, _ANCHORS_PER_IMAGE, max_positives=_ANCHORS_PER_IMAGE // 2
    )
    logits, deltas = (gather(x, indices, batch_dims=1) for x in (logits, deltas))
    targets = box_ops.encode(
        gather(objects, object_index, batch_dims=1), gather(anchors[0], indices), BOX_WEIGHTS
    )
    counted = ops.cast(is_positive | is_negative, logits.dtype)
    cross_entropy = ops.softplus(ops.where(is_positive, -logits[..., 0], logits[..., 0]))
    count = ops.sum(counted)
    return {
        "rpn_class": LossTerm(ops.sum(counted * cross_entropy), count),
        "rpn_bbox": LossTerm(ops.sum(box_loss(targets, deltas, is_positive)), count),
    }
