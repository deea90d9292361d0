"""Losses on anchors and regions. Each returns its values unreduced."""

import tensorflow as tf


def focal_loss(
    truth: tf.Tensor, logits: tf.Tensor, alpha: float = 0.25, gamma: float = 2.0
) -> tf.Tensor:
    """Sigmoid cross-entropy that fades where the answer is already right (Lin et al., 2017).

    Args:
        truth: 0 or 1, of the shape and type of `logits`.
        alpha: The weight of the ones; the zeros get `1 - alpha`.
    """
    wrongness = logits * (1 - 2 * truth)
    cross_entropy = tf.nn.softplus(wrongness)
    # The error to the power gamma, by way of its logarithm, so that the gradient is finite at 0.
    fading = tf.exp(gamma * (wrongness - cross_entropy))
    return (1 - alpha + truth * (2 * alpha - 1)) * fading * cross_entropy


def box_loss(targets: tf.Tensor, deltas: tf.Tensor, is_positive: tf.Tensor) -> tf.Tensor:
    """The L1 distance of coded boxes, `[..., 4]` to `[...]`, and 0 where not `is_positive`."""
    return tf.where(is_positive, tf.reduce_sum(tf.abs(deltas - targets), axis=-1), 0)
