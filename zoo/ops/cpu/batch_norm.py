"""Batch normalisation as one kernel, where Keras builds it from separate ops."""

from __future__ import annotations

from zoo.ops.backend import tf


def fused_batch_norm(
    features: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, epsilon: float
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Normalises `[B, H, W, C]` by its own statistics; also returns its mean and variance."""
    outputs, mean, unbiased_variance = tf.compat.v1.nn.fused_batch_norm(
        features, gamma, beta, epsilon=epsilon
    )
    # Keras keeps the biased variance, and the kernel returns the unbiased one.
    count = tf.cast(tf.reduce_prod(tf.shape(features)[:-1]), mean.dtype)
    return outputs, mean, unbiased_variance * ((count - 1) / count)
