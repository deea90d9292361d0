"""Defines points on objects as a kind of field."""

import dataclasses

import tensorflow as tf

from zoo.data.fields.affine import Affine
from zoo.data.fields.kinds import PerObject, Sample


@dataclasses.dataclass(frozen=True)
class Points(PerObject):
    """K points for each object, `[N, K, 3]` as x and y in pixels, and a visibility.

    A visibility of 0 means that the point is not labelled. A point that leaves the image gets it.
    """

    shape: tuple[int | None, ...] = (None, 3)

    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        points, visibility = affine.move_points(value[..., :2]), value[..., 2:]
        if affine.crops:
            inside = (points >= 0) & (points <= affine.far_corner)
            visibility = tf.where(tf.reduce_all(inside, axis=-1, keepdims=True), visibility, 0.0)
        return tf.concat([points, visibility], axis=-1)
