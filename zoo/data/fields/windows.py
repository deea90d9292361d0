"""Cuts a part out of an image, and pads one."""

from typing import NamedTuple

import tensorflow as tf
from keras import ops

from zoo.ops.image.resizing import MEAN_COLOR

_RESIZE_SPEED_UP = 4  # Of TensorFlow's kernel for whole float images over `_resampled`, per pixel.


class Window(NamedTuple):
    """A rectangle of an image. Its attributes are int32 `[2]`, rows first.

    Columns are picked as the rows of a transposed copy: TensorFlow copies and blends whole rows
    with vector instructions, while its gathers of columns go pixel by pixel.

    Attributes:
        scaled: Cuts out of the image as it would be at this size.
    """

    start: tf.Tensor
    size: tf.Tensor
    scaled: tf.Tensor | None = None

    def crop_image(self, image: tf.Tensor) -> tf.Tensor:
        """Cuts the window out of `[H, W, C]`, bilinearly and as float32."""
        if self.scaled is None:
            return tf.cast(image[self.slices()], tf.float32)
        old, new, kept = (
            tf.reduce_prod(tf.cast(size, tf.float32))
            for size in (tf.shape(image)[:2], self.scaled, self.size)
        )
        return tf.cond(
            tf.maximum(old, new) <= _RESIZE_SPEED_UP * kept,
            lambda: tf.image.resize(tf.cast(image, tf.float32), self.scaled)[self.slices()],
            lambda: self._resampled(image),
        )

    def crop_map(self, labels: tf.Tensor) -> tf.Tensor:
        """Cuts the window out of `[H, W]`, by the nearest pixel."""
        if self.scaled is None:
            return labels[self.slices()]
        rows, columns = (
            tf.minimum(tf.cast(self._centers(axis, length), tf.int32), length - 1)
            for axis, length in enumerate(ops.shape(labels))
        )
        needed, rows = tf.unique(rows)
        by_column = tf.gather(tf.transpose(tf.gather(labels, needed)), columns)
        return tf.gather(tf.transpose(by_column), rows)

    def _resampled(self, image: tf.Tensor) -> tf.Tensor:
        """Resizes and crops in one step, computing no pixel outside the window."""
        height, width, channels = ops.shape(image)
        (rows, down), (columns, across) = self._neighbors(0, height), self._neighbors(1, width)
        needed, rows = tf.unique(rows)
        part = tf.gather(tf.reshape(image, (height, -1)), needed)
        by_column = tf.cast(tf.reshape(tf.transpose(part), (width, -1)), tf.float32)
        by_column = _blend(by_column, columns, across)
        by_row = tf.transpose(tf.reshape(by_column, (self.size[1] * channels, -1)))
        return tf.reshape(_blend(by_row, rows, down), (self.size[0], self.size[1], channels))

    def _centers(self, axis: int, length: int | tf.Tensor) -> tf.Tensor:
        """Returns where the window's pixel centres lie on an axis of the unscaled image."""
        assert self.scaled is not None
        step = tf.cast(length, tf.float32) / tf.cast(self.scaled[axis], tf.float32)
        return (tf.cast(self.start[axis] + tf.range(self.size[axis]), tf.float32) + 0.5) * step

    def _neighbors(self, axis: int, length: int | tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the pixels before all centres, then those after, and the latter's weights."""
        points = self._centers(axis, length) - 0.5
        before = tf.floor(points)
        both = tf.cast(tf.concat([before, before + 1], 0), tf.int32)
        return tf.clip_by_value(both, 0, length - 1), points - before

    def slices(self) -> tuple[slice, ...]:
        """Returns the window as an index into `[H, W, ...]`."""
        return tuple(map(slice, tf.unstack(self.start), tf.unstack(self.start + self.size)))


def _blend(rows: tf.Tensor, neighbors: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
    before, after = (tf.gather(rows, indices) for indices in tf.split(neighbors, 2))
    return before + (after - before) * shares[:, None]


def pad_with_mean_color(image: tf.Tensor, margins: tf.Tensor) -> tf.Tensor:
    """Pads float32 `[H, W, 3]` by `[[top, bottom], [left, right]]`."""

    def padded() -> tf.Tensor:
        # As rows of W x 3 values: broadcasting over an axis of three is several times slower.
        (top, bottom), (left, right) = map(tf.unstack, tf.unstack(margins))
        height, width, _ = tf.unstack(tf.shape(image))

        def background(rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
            row = tf.tile(tf.constant(MEAN_COLOR, tf.float32), [columns])
            return tf.broadcast_to(row, [rows, 3 * columns])

        rows = tf.reshape(image, (height, 3 * width))
        rows = tf.concat([background(height, left), rows, background(height, right)], axis=1)
        width += left + right
        rows = tf.concat([background(top, width), rows, background(bottom, width)], axis=0)
        return tf.reshape(rows, (-1, width, 3))

    return tf.cond(tf.reduce_any(margins > 0), padded, lambda: image)
