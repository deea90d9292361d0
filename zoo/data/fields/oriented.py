"""Defines the kind of field that holds oriented boxes."""

import dataclasses

import tensorflow as tf

from zoo.data.fields.affine import Affine
from zoo.data.fields.kinds import PerObject, Sample
from zoo.data.fields.objects import is_mostly_visible
from zoo.ops.detection import oriented


@dataclasses.dataclass(frozen=True)
class OrientedBoxes(PerObject):
    """A box at any angle for each object, `[N, 5]` as centre x, y, width, height and radians.

    A crop shortens a box to where its middle line leaves the image, and keeps its angle.
    """

    shape: tuple[int | None, ...] = (5,)

    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        moved = oriented.mapped(value, affine.move_points)
        return _trimmed(moved, affine) if affine.crops else moved

    def survivors(self, value: tf.Tensor, affine: Affine) -> tf.Tensor:
        whole = oriented.mapped(value, affine.move_points)
        visible = _trimmed(whole, affine)
        sides = tf.minimum(whole[:, 2:4], tf.reduce_min(affine.far_corner))
        return is_mostly_visible(visible[:, 2:4], sides, affine)

    def upright_boxes(self, value: tf.Tensor) -> tf.Tensor:
        return oriented.upright(value)


def _trimmed(boxes: tf.Tensor, affine: Affine) -> tf.Tensor:
    return oriented.trimmed(boxes, tf.pad(affine.far_corner, [[2, 0]]))
