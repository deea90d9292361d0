"""Defines the kinds of field that have a value at each pixel."""

import dataclasses

import tensorflow as tf

from zoo.data.fields.affine import Affine
from zoo.data.fields.kinds import Kind, Sample


class Image(Kind):
    """RGB in 0..255, `[H, W, 3]`. It is read as uint8, and is float32 once it has been moved."""

    dtype, shape = tf.uint8, (None, None, 3)

    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        return affine.move_image(value)


@dataclasses.dataclass(frozen=True)
class DenseMap(Kind):
    """A label for each pixel, `[H, W]`. Labels are never blended: the nearest pixel's is taken.

    Attributes:
        fill: The label of pixels that come from outside the image.
    """

    dtype: tf.DType = tf.float32
    fill: float = 0
    shape = (None, None)

    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        return affine.move_map(value, self.fill)


@dataclasses.dataclass(frozen=True)
class InstanceMap(DenseMap):
    """An object's number for each pixel, int32 `[H, W]`, or 0.

    Of two images that become one, the first gets the odd numbers and the second the even ones.
    That needs no look at the pixels, so an object keeps one number in both frames of a pair.
    """

    dtype: tf.DType = tf.int32

    def join(self, first: tf.Tensor, second: tf.Tensor, axis: int) -> tf.Tensor:
        return super().join(tf.nn.relu(2 * first - 1), 2 * second, axis)

    def paste(self, below: tf.Tensor, above: tf.Tensor, is_above: tf.Tensor) -> tf.Tensor:
        return super().paste(tf.nn.relu(2 * below - 1), 2 * above, is_above)


class ClassMap(Kind):
    """A class id for each pixel, int32 `[H, W]`. Pixels from outside get the ignore label."""

    dtype, shape = tf.int32, (None, None)

    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        return affine.move_map(value, affine.ignore_label)


class Depth(DenseMap):
    """A distance for each pixel. What looks larger is nearer, so it is divided by the zoom."""

    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        depth = super().move(value, affine, sample)
        return depth if affine.zoom is None else depth / affine.zoom
