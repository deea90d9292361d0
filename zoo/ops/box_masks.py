"""Instance masks as small squares that span their boxes, so that their cost is not the image's."""

import tensorflow as tf

from zoo.ops.boxes import sides


def reframe(masks: tf.Tensor, boxes: tf.Tensor, new_boxes: tf.Tensor, size: int) -> tf.Tensor:
    """Resamples masks bilinearly so that they span other boxes. Outside its box, a mask is 0.

    Args:
        masks: Float `[..., M, M]`, each spanning its box in `boxes`, `[..., 4]`.
        new_boxes: `[..., 4]`, which the results, `[..., size, size]`, span.
    """
    dtype = masks.dtype
    fractions = (tf.range(size, dtype=dtype) + 0.5) / size
    start = new_boxes[..., :2] - boxes[..., :2]
    points = start[..., None] + sides(new_boxes)[..., None] * fractions
    x, y = tf.unstack(tf.math.divide_no_nan(points, sides(boxes)[..., None]), axis=-2)

    def weights(points: tf.Tensor, length: int) -> tf.Tensor:
        cell_centres = tf.range(length, dtype=dtype) + 0.5
        return tf.nn.relu(1 - tf.abs(points[..., None] * length - cell_centres))

    rows, columns = weights(y, masks.shape[-2]), weights(x, masks.shape[-1])
    return tf.matmul(rows @ masks, columns, transpose_b=True)
