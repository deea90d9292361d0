"""Cuts a part out of an image, and pads one."""

from typing import NamedTuple

import tensorflow as tf

from zoo.ops.resizing import MEAN_COLOR


class Window(NamedTuple):
    """All are int32 `[2]`, rows first.

    Attributes:
        scaled: Cuts out of the image as it would be at this size, without making all of that.
    """

    start: tf.Tensor
    size: tf.Tensor
    scaled: tf.Tensor | None = None

    def of_image(self, image: tf.Tensor) -> tf.Tensor:
        """From `[H, W, C]` to float32, bilinearly."""
        if self.scaled is None:
            return tf.cast(image[self._slices()], tf.float32)
        return tf.raw_ops.ScaleAndTranslate(
            images=image[None],
            size=self.size,
            scale=tf.cast(self.scaled / tf.shape(image)[:2], tf.float32),
            translation=-tf.cast(self.start, tf.float32),
            kernel_type="triangle",
            antialias=False,
        )[0]

    def of_map(self, labels: tf.Tensor) -> tf.Tensor:
        """From `[H, W]`, by the nearest pixel."""
        if self.scaled is None:
            return labels[self._slices()]
        for axis in 1, 0:  # Gathering columns is the slower, and at first there are fewer rows.
            length = tf.shape(labels)[axis]
            step = tf.cast(length, tf.float32) / tf.cast(self.scaled[axis], tf.float32)
            centers = tf.cast(self.start[axis] + tf.range(self.size[axis]), tf.float32) + 0.5
            nearest = tf.minimum(tf.cast(centers * step, tf.int32), length - 1)
            labels = tf.gather(labels, nearest, axis=axis)
        return labels

    def _slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, tf.unstack(self.start), tf.unstack(self.start + self.size)))


def on_mean_color(image: tf.Tensor, margins: tf.Tensor) -> tf.Tensor:
    """Pads float32 `[H, W, 3]` by `[[top, bottom], [left, right]]`."""

    def padded() -> tf.Tensor:
        # As rows of W x 3 values: broadcasting over an axis of three is several times slower.
        (top, bottom), (left, right) = map(tf.unstack, tf.unstack(margins))
        height, width, _ = tf.unstack(tf.shape(image))

        def ground(rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
            row = tf.tile(tf.constant(MEAN_COLOR, tf.float32), [columns])
            return tf.broadcast_to(row, [rows, 3 * columns])

        rows = tf.reshape(image, (height, 3 * width))
        rows = tf.concat([ground(height, left), rows, ground(height, right)], axis=1)
        width += left + right
        rows = tf.concat([ground(top, width), rows, ground(bottom, width)], axis=0)
        return tf.reshape(rows, (-1, width, 3))

    return tf.cond(tf.reduce_any(margins > 0), padded, lambda: image)
