"""The first stage of the R-CNNs: regions that may hold an object."""

from collections.abc import Sequence

import tensorflow as tf

from zoo.engine.phase import Losses
from zoo.losses import LossTerm
from zoo.losses.detection import box_loss
from zoo.models.detection.anchored import CODING, Anchored, joined
from zoo.ops import boxes as box_ops
from zoo.ops.matching import match, sample, top_k
from zoo.ops.nms import suppress

_POSITIVE_IOU, _NEGATIVE_IOU = 0.7, 0.3
_ANCHORS_PER_IMAGE = 256
_SUPPRESSION_IOU = 0.7


def propose(levels: Sequence[Anchored], size: tf.Tensor, per_level: int, count: int) -> tf.Tensor:
    """The `count` best regions, `[B, count, 4]`, of each level's `per_level` best anchors.

    They lie within `size`, (height, width), and carry no gradient. Padding has no area.
    """
    by_level = []
    for number, (anchors, logits, deltas) in enumerate(levels):
        best, indices = top_k(tf.stop_gradient(logits[..., 0]), per_level)
        deltas = tf.gather(tf.stop_gradient(deltas), indices, batch_dims=1)
        boxes = box_ops.decode(deltas, tf.gather(anchors[0], indices), CODING)
        by_level.append((boxes, best, tf.zeros_like(indices) + number))
    boxes, logits, groups = (tf.concat(parts, axis=1) for parts in zip(*by_level, strict=True))
    boxes = box_ops.clip(boxes, size)
    # Any rising map into (0, 1) will do, and a sigmoid would round the confident ones to a tie.
    scores = 0.5 + tf.nn.softsign(logits) / 2
    kept, scores = suppress(boxes, scores, groups, count, iou_threshold=_SUPPRESSION_IOU)
    return tf.where(scores[..., None] > 0, tf.gather(boxes, kept, batch_dims=1), 0)


def proposal_losses(levels: Sequence[Anchored], objects: tf.Tensor) -> Losses:
    """Both are averaged over a sample of anchors. `objects` are boxes, `[B, N, 4]`."""
    anchors, logits, deltas = joined(levels)
    matches = match(objects, anchors, _POSITIVE_IOU, _NEGATIVE_IOU, keep_best=1)
    indices, (object_index, is_positive, is_negative) = sample(
        matches, _ANCHORS_PER_IMAGE, most_positives=_ANCHORS_PER_IMAGE // 2
    )
    logits, deltas = (tf.gather(each, indices, batch_dims=1) for each in (logits, deltas))
    targets = box_ops.encode(
        tf.gather(objects, object_index, batch_dims=1), tf.gather(anchors[0], indices), CODING
    )
    counted = tf.cast(is_positive | is_negative, logits.dtype)
    cross_entropy = tf.nn.softplus(tf.where(is_positive, -logits[..., 0], logits[..., 0]))
    count = tf.reduce_sum(counted)
    return {
        "rpn_class": LossTerm(tf.reduce_sum(counted * cross_entropy), count),
        "rpn_bbox": LossTerm(tf.reduce_sum(box_loss(targets, deltas, is_positive)), count),
    }
