"""Dynamic loss scaling, which keeps float16 gradients from underflowing."""

from __future__ import annotations

from zoo.ops.backend import tf


class LossScale:
    """A factor that halves after an overflow, and doubles after `growth_steps` updates without."""

    def __init__(self, initial: float = 2.0**15, growth_steps: int = 2000) -> None:
        self.factor = tf.Variable(float(initial), trainable=False)
        self.good_updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._growth_steps = growth_steps

    def adjust(self, is_update: tf.Tensor | bool, is_finite: tf.Tensor) -> None:
        """Updates the factor from two boolean scalars. Without `is_update`, it stays."""
        good_updates = tf.where(is_finite, self.good_updates + 1, tf.constant(0, tf.int64))
        grows = good_updates >= self._growth_steps
        change = tf.where(is_finite, tf.where(grows, 2.0, 1.0), 0.5)
        self.factor.assign(tf.where(is_update, tf.maximum(self.factor * change, 1), self.factor))
        self.good_updates.assign(
            tf.where(is_update, good_updates % self._growth_steps, self.good_updates)
        )
