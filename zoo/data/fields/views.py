"""Defines the kind of field that says which part of a cached view a sample shows."""

import tensorflow as tf

from zoo.data.fields.affine import Affine, Flip
from zoo.data.fields.kinds import Kind, Sample
from zoo.data.fields.schema import FieldError


class ViewWindow(Kind):
    """Int32 `[3, 2]`: the view's size, the crop's start in it, and 1 for each mirrored axis.

    Each row has the vertical axis first. Cached features can be mirrored, but not resampled.
    """

    dtype, shape = tf.int32, (3, 2)

    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        if not isinstance(affine, Flip):
            raise FieldError("After crop_view, a sample can only be flipped. Do the rest before.")
        flips = [int(axis in affine.flipped_axes) for axis in range(2)]
        return tf.bitwise.bitwise_xor(value, [[0, 0], [0, 0], flips])
