"""Defines the kind of field that holds named keypoints."""

import dataclasses

import tensorflow as tf

from zoo.data.fields.affine import Affine, Flip
from zoo.data.fields.kinds import Sample
from zoo.data.fields.objects import Points
from zoo.data.fields.schema import FieldError


@dataclasses.dataclass(frozen=True)
class Keypoints(Points):
    """`Points` that have sides: in a mirror, a left hand becomes a right one.

    To be mirrored, the sample needs "flip_indices", int32 `[K]`: what each keypoint becomes.
    """

    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        moved = super().move(value, affine, sample)
        if "flip_indices" in sample:
            (a, b), (c, d) = map(tf.unstack, tf.unstack(affine.matrix[:, :2]))
            swapped = tf.gather(moved, sample["flip_indices"], axis=1)
            return tf.where(a * d < b * c, swapped, moved)
        if isinstance(affine, Flip):
            raise FieldError('To mirror keypoints, give the sample its "flip_indices".')
        return moved
