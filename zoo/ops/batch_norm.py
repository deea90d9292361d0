"""Batch normalisation, on one replica or over all of them.

A variance is never taken as E[x²] - E[x]², as Keras and XLA do: where the mean is far from 0,
that cancels in float32.
"""

from __future__ import annotations

from collections.abc import Callable

from keras import ops

from zoo.ops import accelerators, replicas
from zoo.ops.backend import Tensor, tf
from zoo.ops.kernels import use_fused_kernels, use_portable_kernels
from zoo.ops.precision import at_least_float32, dtype_of

_PIVOT_STEP = 64


def batch_norm(
    features: Tensor, gamma: Tensor, beta: Tensor, epsilon: float, *, synchronized: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises `[B, ..., C]` by its batch statistics, with `gamma` and `beta` of `[C]`.

    Returns the normalised features, and their mean and variance, each `[C]`.
    """
    is_shared = synchronized and replicas.count() > 1
    if _has_kernel(features) and not is_shared:
        return fused_batch_norm(features, gamma, beta, epsilon)

    mean, variance = global_moments(features) if is_shared else local_moments(features)
    scale = gamma * ops.rsqrt(variance + epsilon)
    return _passes(_normalized, features, mean, scale, beta), mean, variance


def fuses_frozen_norm(features: Tensor, training: bool | None) -> bool:
    """Returns whether `frozen_batch_norm` is worth using on features `[B, H, W, C]`.

    In inference, TensorFlow and the converters fold that op into the conv before it. In training on
    a CPU, Keras' own ops take only about 1% of a detector's step.
    """
    if use_portable_kernels():
        return len(features.shape) == 4 and dtype_of(features) == "float32"
    return _has_kernel(features) and (accelerators.on_gpu() or not training)


def frozen_batch_norm(
    features: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    """Normalises `[B, H, W, C]` by fixed `[C]` statistics, in one pass and without a cast."""
    return tf.compat.v1.nn.fused_batch_norm(
        features, gamma, beta, mean, variance, epsilon, is_training=False
    )[0]


def _has_kernel(features: Tensor) -> bool:
    return use_fused_kernels() and len(features.shape) == 4 and dtype_of(features) != "float64"


def local_moments(features: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the mean and variance, each `[C]`, of this replica's `[B, ..., C]`."""
    count, mean, scatter = ops.unstack(_passes(_moments, features))
    return mean, scatter / ops.maximum(count, 1)


def global_moments(features: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the mean and variance, each `[C]`, of `[B, ..., C]` over all replicas.

    The replicas exchange one message. Some may have no sample.
    """
    counts, means, scatters = ops.unstack(replicas.stack(_passes(_moments, features)), axis=1)
    count = ops.sum(counts, 0)
    mean = ops.sum(counts * means, 0) / count
    return mean, ops.sum(scatters + counts * ops.square(means - mean), 0) / count


def _passes(function: Callable[..., Tensor], features: Tensor, *more: Tensor) -> Tensor:
    """Calls `function`, compiled by XLA on a GPU.

    Op by op, these passes over the features would move most of a step's bytes.
    """
    if use_fused_kernels() and accelerators.on_gpu() and None not in features.shape[1:]:
        return accelerators.fused(function, features, *more)
    return function(features, *more)


def _moments(features: Tensor) -> Tensor:
    """Returns the count, mean and sum of squared deviations, `[3, C]`. The batch may be empty."""
    rows = ops.reshape(at_least_float32(features), (-1, features.shape[-1]))
    count, mean = _count_and_mean(rows)
    # Both sums can share one pass if the second is taken about a value that is known beforehand.
    # The mean of every 64th row is at most 8 deviations from that of all.
    pivot = ops.stop_gradient(_count_and_mean(rows[::_PIVOT_STEP])[1])
    scatter = ops.sum(ops.square(rows - pivot), 0) - count * ops.square(mean - pivot)
    return ops.stack([count * ops.ones_like(mean), mean, ops.maximum(scatter, 0)])


def _count_and_mean(rows: Tensor) -> tuple[Tensor, Tensor]:
    count = ops.cast(ops.array(ops.shape(rows)[0]), rows.dtype)
    return count, ops.sum(rows, 0) / ops.maximum(count, 1)


def _normalized(features: Tensor, mean: Tensor, scale: Tensor, beta: Tensor) -> Tensor:
    return ops.cast((at_least_float32(features) - mean) * scale + beta, features.dtype)


def fused_batch_norm(
    features: Tensor, gamma: Tensor, beta: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Runs oneDNN's or cuDNN's kernel on `[B, H, W, C]`, with the results of `batch_norm`.

    These kernels read half precision as it is, and add up in float32.
    """
    outputs, mean, unbiased_variance = tf.compat.v1.nn.fused_batch_norm(
        features, gamma, beta, epsilon=epsilon
    )
    # Keras keeps the biased variance. Of a single value, cuDNN's unbiased one is NaN.
    count = tf.cast(tf.reduce_prod(tf.shape(features)[:-1]), mean.dtype)
    return outputs, mean, tf.math.multiply_no_nan(unbiased_variance, (count - 1) / count)
