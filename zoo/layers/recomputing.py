"""Running a network a second time, without a trace in its statistics."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator

import keras

from zoo.ops.backend import tf


@contextlib.contextmanager
def statistics_kept(networks: Iterable[keras.Layer]) -> Iterator[None]:
    """Inside the block, they may run as in training and still learn nothing."""
    kept = [(w, tf.identity(w.value)) for each in networks for w in each.non_trainable_weights]
    yield
    for weight, before in kept:
        weight.assign(before)


def recomputed(network: keras.Layer, features: tf.Tensor) -> tf.Tensor:
    """A training call that keeps no activations: the backward pass makes them again.

    The network must draw no random numbers, or the two passes would differ.
    """
    passes = itertools.count()

    def run(features: tf.Tensor) -> tf.Tensor:
        with statistics_kept([network] if next(passes) else []):
            return network(features, training=True)

    return tf.recompute_grad(run)(features)
