"""Draws random numbers from a sample's "seed", so that a transform keeps no state."""

import tensorflow as tf

from zoo.data.fields.kinds import Sample


def draw(sample: Sample, count: int) -> tuple[list[tf.Tensor], Sample]:
    """Returns `count` scalars in [0, 1), and a copy of the sample with the next seed."""
    numbers, sample = draw_array(sample, count)
    return tf.unstack(numbers), sample


def draw_array(sample: Sample, count: int | tf.Tensor) -> tuple[tf.Tensor, Sample]:
    """Returns float32 `[count]` in [0, 1), and a copy of the sample with the next seed."""
    now, later = tf.unstack(tf.random.split(sample["seed"]))
    return tf.random.stateless_uniform([count], now), {**sample, "seed": later}
