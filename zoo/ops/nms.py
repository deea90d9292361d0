"""Non-maximum suppression, with outputs of a fixed shape."""

import tensorflow as tf

from zoo.ops.boxes import has_area
from zoo.ops.kernels import use_portable_kernels


def suppress(
    boxes: tf.Tensor,
    scores: tf.Tensor,
    groups: tf.Tensor,
    count: int,
    *,
    iou_threshold: float,
    score_threshold: float = 0.0,
    soft_sigma: float | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Keeps the best boxes, passing over any that overlaps a kept one of its own group.

    Args:
        boxes: `[B, N, 4]`, with no negative coordinate. Those without area are dropped.
        scores: Probabilities, `[B, N]`.
        groups: Integers, `[B, N]`: classes, or feature levels.
        iou_threshold: A box that overlaps a kept one by more than this is dropped.
        score_threshold: Only higher scores are kept.
        soft_sigma: Soft-NMS: in place of dropping a box, each overlap multiplies its score by
            `exp(-iou² / soft_sigma)`. XLA cannot compile this.

    Returns:
        Indices into N and their float32 scores, best first, `[B, count]`. Padding scores 0.
    """

    def in_one_image(inputs: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, tf.Tensor]:
        boxes, scores, groups = inputs
        # Moving the groups apart lets one pass serve them all.
        apart = boxes + groups[:, None] * (tf.reduce_max(boxes) + 1)
        if soft_sigma is None:
            indices, kept = tf.raw_ops.NonMaxSuppressionV4(
                boxes=apart,
                scores=scores,
                max_output_size=count,
                iou_threshold=iou_threshold,
                score_threshold=score_threshold,
                pad_to_max_output_size=True,
            )
            scores = tf.gather(scores, indices)
        else:
            indices, scores, kept = tf.raw_ops.NonMaxSuppressionV5(
                boxes=apart,
                scores=scores,
                max_output_size=count,
                iou_threshold=1.0,
                score_threshold=score_threshold,
                soft_nms_sigma=soft_sigma / 2,  # The kernel divides by twice its sigma.
                pad_to_max_output_size=True,
            )
        return indices, tf.where(tf.range(count) < kept, scores, 0)

    inputs: tuple[tf.Tensor, ...] = boxes, tf.where(has_area(boxes), scores, 0), groups
    inputs = tuple(tf.stop_gradient(tf.cast(each, tf.float32)) for each in inputs)
    if use_portable_kernels() and scores.shape[0]:  # LiteRT has no lists of tensors to loop with.
        images = zip(*map(tf.unstack, inputs), strict=True)
        indices, scores = map(tf.stack, zip(*map(in_one_image, images), strict=True))
        return tf.ensure_shape(indices, [None, count]), tf.ensure_shape(scores, [None, count])
    return tf.map_fn(
        tf.autograph.experimental.do_not_convert(in_one_image),
        inputs,
        fn_output_signature=(tf.TensorSpec([count], tf.int32), tf.TensorSpec([count])),
    )
