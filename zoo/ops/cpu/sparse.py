"""RoIAlign's sum as a sparse product, which never holds the gathered rows."""

from __future__ import annotations

from keras import ops

from zoo.ops.backend import tf
from zoo.ops.precision import at_least_float32


def sparse_weighted_rows(table: tf.Tensor, indices: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Sums rows of `[P, C]` by `indices` and `weights`, both `[N, K]`, to `[N, C]`."""
    count, taps = ops.shape(indices)
    places = tf.stack([tf.range(count * taps) // taps, tf.reshape(indices, [-1])], axis=1)
    precise = at_least_float32(table)
    product = tf.raw_ops.SparseTensorDenseMatMul(
        a_indices=places,
        a_values=tf.cast(tf.reshape(weights, [-1]), precise.dtype),
        a_shape=tf.cast(tf.stack([count, tf.shape(table)[0]]), tf.int64),
        b=precise,
    )
    return tf.cast(product, table.dtype)
