"""Runs a network a second time, without changing its batch statistics."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator

import keras

from zoo.ops.backend import tf


@contextlib.contextmanager
def statistics_kept(networks: Iterable[keras.Layer]) -> Iterator[None]:
    """Restores the networks' non-trainable weights, such as batch statistics, after the block."""
    kept = [(w, tf.identity(w.value)) for net in networks for w in net.non_trainable_weights]
    yield
    for weight, before in kept:
        weight.assign(before)


def recomputed(network: keras.Layer, features: tf.Tensor) -> tf.Tensor:
    """Calls `network` on `[B, H, W, C]` in training mode, with gradient checkpointing.

    The network must draw no random numbers, or the two passes would differ.
    """
    passes = itertools.count()

    def run(features: tf.Tensor) -> tf.Tensor:
        with statistics_kept([network] if next(passes) else []):
            return network(features, training=True)

    return tf.recompute_grad(run)(features)
