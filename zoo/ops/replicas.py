"""Sums over the replicas of a `tf.distribute` step. With one replica they do nothing."""

from __future__ import annotations

from typing import Any

import keras
from keras import ops

from zoo.ops.backend import ON_TENSORFLOW, tf

# The last layers' gradients travel while the first layers' are still being computed, unless
# a synchronised norm is among those: collectives run in the order in which they were traced.
_PACK_BYTES = 32 * 2**20


def count() -> int:
    """Returns the number of replicas that run the current step."""
    context = tf.distribute.get_replica_context() if ON_TENSORFLOW else None
    return 1 if context is None else context.num_replicas_in_sync


def total(tensors: Any) -> Any:
    """Sums a nest of tensors over the replicas. No gradient flows through the sum."""
    tensors = keras.tree.map_structure(lambda x: ops.stop_gradient(ops.array(x)), tensors)
    if count() == 1:
        return tensors
    packs = tf.distribute.experimental.CommunicationOptions(bytes_per_pack=_PACK_BYTES)
    return tf.distribute.get_replica_context().all_reduce("SUM", tensors, packs)


def stack(tensor: tf.Tensor) -> tf.Tensor:
    """Returns every replica's `tensor`, `[...]` to `[replicas, ...]`, with gradients."""
    own_row = tf.one_hot(_index(), count(), dtype=tensor.dtype)
    differentiable_total = tf.custom_gradient(lambda value: (total(value), total))
    return differentiable_total(tf.reshape(own_row, [-1] + [1] * tensor.shape.rank) * tensor)


def first_position(local: tf.Tensor) -> tf.Tensor:
    """Returns where this replica's `[b, ...]` begins in the global batch, as an int64 scalar."""
    if count() == 1:
        return tf.constant(0, tf.int64)
    sizes = stack(tf.cast(tf.shape(local)[0], tf.float32))
    return tf.cast(tf.reduce_sum(tf.where(tf.range(count()) < _index(), sizes, 0)), tf.int64)


def _index() -> tf.Tensor:
    return tf.distribute.get_replica_context().replica_id_in_sync_group
