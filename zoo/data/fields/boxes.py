"""Defines upright boxes as a kind of field."""

import dataclasses

import tensorflow as tf

from zoo.data.fields.affine import Affine
from zoo.data.fields.kinds import PerObject, Sample
from zoo.ops.detection import boxes as box_ops

_MIN_SIDE = 2.0


@dataclasses.dataclass(frozen=True)
class Boxes(PerObject):
    """A box for each object, `[N, 4]` as left, top, right, bottom in pixels.

    A box is clipped to the image. If that leaves less than 2 pixels of a side, its object is
    dropped. After a rotation or a shear, it is the upright box around its four corners.
    """

    shape: tuple[int | None, ...] = (4,)

    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        return affine.clip_boxes(affine.move_boxes(value))

    def survivors(self, value: tf.Tensor, affine: Affine) -> tf.Tensor:
        whole = affine.move_boxes(value)
        visible_sides = box_ops.sides(affine.clip_boxes(whole))
        return tf.reduce_all(visible_sides >= tf.minimum(box_ops.sides(whole), _MIN_SIDE), axis=-1)
