"""Defines the base of all kinds of field, and the two kinds without a position in the image."""

import abc
import dataclasses

import tensorflow as tf

from zoo.data.fields.affine import Affine

Sample = dict[str, tf.Tensor]
"""One image and its labels, by field name."""


class Kind(abc.ABC):
    """Says how all fields of one kind are stored, moved and joined.

    Attributes:
        dtype: The field's dtype as it is read.
        shape: Its shape as it is read, with None for a length that varies.
    """

    dtype: tf.DType
    shape: tuple[int | None, ...]

    @property
    def spec(self) -> tf.TensorSpec:
        """The field's dtype and shape in a `tf.data` pipeline."""
        return tf.TensorSpec(self.shape, self.dtype)

    @abc.abstractmethod
    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        """Returns the field as it is after `affine`. `sample` has all fields as they were."""

    def join(self, first: tf.Tensor, second: tf.Tensor, axis: int) -> tf.Tensor:
        """Returns the field of two images that lie side by side along `axis` of `[H, W]`.

        This and `paste` suit a field that has a value at each pixel, `[H, W, ...]`.
        """
        return tf.concat([first, second], axis)

    def paste(self, below: tf.Tensor, above: tf.Tensor, is_above: tf.Tensor) -> tf.Tensor:
        """Returns the field of an image that shows another where `is_above`, boolean `[H, W]`."""
        return tf.where(is_above[(..., *[None] * (below.shape.rank - 2))], above, below)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


@dataclasses.dataclass(frozen=True)
class PerSample(Kind):
    """A value of the whole sample, such as its seed or its class. Geometry leaves it alone."""

    dtype: tf.DType
    shape: tuple[int | None, ...] = ()

    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        return value

    def join(self, first: tf.Tensor, second: tf.Tensor, axis: int) -> tf.Tensor:
        return second

    def paste(self, below: tf.Tensor, above: tf.Tensor, is_above: tf.Tensor) -> tf.Tensor:
        return above


@dataclasses.dataclass(frozen=True)
class PerObject(Kind):
    """A value for each of N objects, `[N, *shape]`. It is dropped and padded with its object.

    A kind that has a position, such as `Boxes`, is a subclass that overrides `move`.

    Attributes:
        shape: The shape of one object's value.
        padding: What the rows that `pad_objects` adds are filled with.
    """

    dtype: tf.DType = tf.float32
    shape: tuple[int | None, ...] = ()
    padding: float = 0

    @property
    def spec(self) -> tf.TensorSpec:
        return tf.TensorSpec([None, *self.shape], self.dtype)

    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        return value

    def join(self, first: tf.Tensor, second: tf.Tensor, axis: int) -> tf.Tensor:
        """Lists the objects of both images. Those of `second` have been moved to their place."""
        return tf.concat([first, second], 0)

    def paste(self, below: tf.Tensor, above: tf.Tensor, is_above: tf.Tensor) -> tf.Tensor:
        return tf.concat([below, above], 0)

    def survivors(self, value: tf.Tensor, affine: Affine) -> tf.Tensor | None:
        """Returns bool `[N]`, False for the objects that `affine` crops away, or None to keep all.

        `value` is the field before it was moved. An object that any field rejects leaves them all.
        """
        return None

    def upright_boxes(self, value: tf.Tensor) -> tf.Tensor | None:
        """Returns the `[N, 4]` boxes around the objects, if this kind outlines them.

        It then decides the "boxes", which a rotation would otherwise loosen.
        """
        return None

    def pad(self, value: tf.Tensor, count: int) -> tf.Tensor:
        """Pads `[N, ...]` to `[count, ...]`."""
        rest = value.shape[1:]
        margins = [(0, count - tf.shape(value)[0]), *[(0, 0)] * rest.rank]
        padded = tf.pad(value, margins, constant_values=tf.cast(self.padding, value.dtype))
        return tf.ensure_shape(padded, [count, *rest])
