"""The two halves of batch normalisation that Keras does slowly or inexactly."""

import tensorflow as tf

from zoo.ops import replicas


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


def global_moments(features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean and variance, `[C]`, of `[B, ..., C]` over all replicas, of which some may be empty.

    Replicas exchange centred moments, in one message: E[x²] - E[x]² would cancel in float32.
    """
    axes = list(range(features.shape.rank - 1))
    count = tf.cast(tf.reduce_prod(tf.shape(features)[:-1]), features.dtype)
    mean = tf.reduce_sum(features, axes) / tf.maximum(count, 1)
    scatter = tf.reduce_sum(tf.math.squared_difference(features, tf.stop_gradient(mean)), axes)

    local = tf.stack([count * tf.ones_like(mean), mean, scatter])
    counts, means, scatters = tf.unstack(replicas.stack(local), axis=1)
    global_count = tf.reduce_sum(counts, 0)
    global_mean = tf.reduce_sum(counts * means, 0) / global_count
    global_scatter = tf.reduce_sum(scatters + counts * tf.square(means - global_mean), 0)
    return global_mean, global_scatter / global_count
