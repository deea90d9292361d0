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
        return _trimmed(moved, affine.far_corner) if affine.crops else moved

    def survivors(self, value: tf.Tensor, affine: Affine) -> tf.Tensor:
        whole = oriented.mapped(value, affine.move_points)
        visible = _trimmed(whole, affine.far_corner)
        sides = tf.minimum(whole[:, 2:4], tf.reduce_min(affine.far_corner))
        return is_mostly_visible(visible[:, 2:4], sides, affine)


def _trimmed(boxes: tf.Tensor, far_corner: tf.Tensor) -> tf.Tensor:
    """Cuts `[N, 5]` down to an image: first the width, and then the height of what is left."""
    centres, sides = boxes[:, :2], []
    for index, axis in enumerate(oriented.axes(boxes), 2):
        axis = tf.where(tf.abs(axis) < 1e-6, 1e-6, axis)
        # How far from the centre the line crosses each of the image's edges.
        crossings = tf.stack([-centres / axis, (far_corner - centres) / axis])
        half = boxes[:, index, None] / 2
        first = tf.reduce_max(tf.reduce_min(crossings, 0), 1, keepdims=True)
        last = tf.reduce_min(tf.reduce_max(crossings, 0), 1, keepdims=True)
        first, last = (tf.clip_by_value(each, -half, half) for each in (first, last))
        centres += axis * (first + last) / 2
        sides.append(tf.nn.relu(last - first))
    return tf.concat([centres, *sides, boxes[:, 4:]], axis=1)
