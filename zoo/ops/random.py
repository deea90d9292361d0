"""Random numbers that depend only on the seed, the step and a sample's place in the global batch.

A sample therefore gets the same dropout mask or noise on any number of replicas, and a resumed
run has no generator state to restore. The engine opens `step_scope` around each step.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

from zoo.ops.backend import tf

__all__ = ["normal", "uniform"]

_VALUES_PER_COUNT = 4  # Philox makes four 32-bit values from each value of its counter.
_DRAWS_PER_STEP = 2**20
_LEVELS = 2**23  # As many as float32 can hold the midpoints of.


@dataclasses.dataclass
class _Step:
    seed: tf.Tensor
    number: tf.Tensor
    first_position: tf.Tensor
    draws: int = 0


_current: ContextVar[_Step | None] = ContextVar("step", default=None)


@contextlib.contextmanager
def step_scope(seed: tf.Tensor, number: tf.Tensor, first_position: tf.Tensor) -> Iterator[None]:
    """Seeds the draws inside the block, from three int64 scalars."""
    token = _current.set(_Step(seed, number, first_position))
    try:
        yield
    finally:
        _current.reset(token)


def in_step() -> bool:
    """Returns whether a `step_scope` is open."""
    return _current.get() is not None


def step_number() -> tf.Tensor:
    """Returns how many steps came before the running one, as an int64 scalar."""
    step = _current.get()
    assert step is not None
    return step.number


def uniform(shape: Sequence[int | tf.Tensor]) -> tf.Tensor:
    """Draws float32 values in (0, 1). `shape` is `[b, ...]`, with b this replica's batch size."""
    step = _current.get()
    if step is None:
        raise RuntimeError("zoo.ops.random draws only inside `fit` or `evaluate` of a zoo model.")
    step.draws += 1
    sample_size = tf.reduce_prod(tf.convert_to_tensor(shape, tf.int32)[1:])
    counts_per_sample = -(-sample_size // _VALUES_PER_COUNT)
    # Starting the counter at this replica's first sample skips what the replicas before it draw.
    counter = [
        step.first_position * tf.cast(counts_per_sample, tf.int64),
        step.number * _DRAWS_PER_STEP + step.draws,
    ]
    # Raw bits, because XLA and TensorFlow's own kernels would make different floats of them.
    bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=[shape[0], counts_per_sample * _VALUES_PER_COUNT],
        key=tf.cast([step.seed], tf.uint64),
        counter=tf.cast(counter, tf.uint64),
        alg=tf.random.Algorithm.PHILOX.value,
        dtype=tf.int32,
    )
    levels = tf.cast(tf.bitwise.bitwise_and(bits[:, :sample_size], _LEVELS - 1), tf.float32)
    return tf.reshape((levels + 0.5) / _LEVELS, shape)


def normal(shape: Sequence[int | tf.Tensor]) -> tf.Tensor:
    """Draws standard normal float32 values. `shape` is as for `uniform`."""
    return tf.math.ndtri(uniform(shape))
