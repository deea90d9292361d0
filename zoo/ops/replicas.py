"""Sums over the replicas of a `tf.distribute` step. With one replica they do nothing."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def count() -> int:
    context = tf.distribute.get_replica_context()
    return 1 if context is None else context.num_replicas_in_sync


def total(tensors: Any) -> Any:
    """Sums a nest of tensors over the replicas. No gradient flows through the sum."""
    tensors = tf.nest.map_structure(tf.stop_gradient, tensors)
    if count() == 1:
        return tensors
    return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.SUM, tensors)


@tf.custom_gradient
def _differentiable_total(tensor: tf.Tensor) -> tuple[tf.Tensor, Callable[..., tf.Tensor]]:
    return total(tensor), total


def stack(tensor: tf.Tensor) -> tf.Tensor:
    """Returns every replica's `tensor`, `[...]` to `[replicas, ...]`, with gradients."""
    own_row = tf.one_hot(_index(), count(), dtype=tensor.dtype)
    return _differentiable_total(tf.reshape(own_row, [-1] + [1] * tensor.shape.rank) * tensor)


def first_position(local: tf.Tensor) -> tf.Tensor:
    """Where this replica's part of a batch, `[b, ...]`, begins in the global batch (int64)."""
    if count() == 1:
        return tf.constant(0, tf.int64)
    sizes = stack(tf.cast(tf.shape(local)[0], tf.float32))
    return tf.cast(tf.reduce_sum(tf.where(tf.range(count()) < _index(), sizes, 0)), tf.int64)


def _index() -> tf.Tensor:
    return tf.distribute.get_replica_context().replica_id_in_sync_group
