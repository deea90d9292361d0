"""Label maps as runs along their rows, of which there are far fewer than pixels."""

from __future__ import annotations

from zoo.ops.backend import tf


class Runs:
    """The R stretches of a row in which neither of two `[H, W]` maps changes.

    Attributes:
        firsts: Their first pixels, float32 `[R, 2]` as (y, x), and `lasts` their last.
        lengths: Int32 `[R]`.
    """

    def __init__(self, classes: tf.Tensor, instances: tf.Tensor) -> None:
        height, width = self.size = tf.unstack(tf.shape(classes), 2)
        changes = (classes[:, 1:] != classes[:, :-1]) | (instances[:, 1:] != instances[:, :-1])
        is_first = tf.concat([tf.ones((height, 1), tf.bool), changes], axis=1)
        self._starts = tf.cast(tf.where(tf.reshape(is_first, [-1]))[:, 0], tf.int32)
        self._ends = tf.concat([self._starts[1:], [height * width]], axis=0)
        self.lengths = self._ends - self._starts
        self.firsts, self.lasts = (
            tf.cast(tf.stack([index // width, index % width], axis=1), tf.float32)
            for index in (self._starts, self._ends - 1)
        )

    def of(self, labels: tf.Tensor) -> tf.Tensor:
        """Reads each run's value, `[R]`, from one of the two `[H, W]` maps."""
        return tf.gather(tf.reshape(labels, [-1]), self._starts)

    def paint(self, values: tf.Tensor) -> tf.Tensor:
        """Expands float32 `[R]` or `[R, 2]` to the pixels, `[H, W]` or `[H, W, 2]`.

        `tf.repeat` and `tf.gather` make a call for each pixel. Counting on from each run's bits,
        and taking the count off again, is several times as fast.
        """
        bits = tf.bitcast(values, tf.int32 if values.shape.rank == 1 else tf.int64)
        starts, ends = (tf.cast(index, bits.dtype) for index in (self._starts, self._ends))
        repeated = tf.ragged.range(bits + starts, bits + ends).flat_values - tf.range(ends[-1])
        return tf.bitcast(tf.reshape(repeated, self.size), tf.float32)
