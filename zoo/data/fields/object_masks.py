"""Defines instance masks as a kind of field."""

import dataclasses

import tensorflow as tf

from zoo.data.fields.affine import Affine, AxisAligned, resample
from zoo.data.fields.kinds import PerObject, Sample
from zoo.data.objects import MASK_SIZE
from zoo.ops.detection.box_masks import reframe


@dataclasses.dataclass(frozen=True)
class ObjectMasks(PerObject):
    """A mask for each object, `[N, M, M]` in 0..1, that spans the object's box in "boxes"."""

    shape: tuple[int | None, ...] = (MASK_SIZE, MASK_SIZE)

    def move(self, value: tf.Tensor, affine: Affine, sample: Sample) -> tf.Tensor:
        side = value.shape[-1]
        if isinstance(affine, AxisAligned) and not affine.crops:  # A mask stretches with its box.
            axes = [axis + 1 for axis in affine.flipped_axes]
            return tf.reverse(value, axes) if axes else value
        whole = affine.move_boxes(sample["boxes"])
        visible = affine.clip_boxes(whole)
        if isinstance(affine, AxisAligned) and not affine.flipped_axes:
            return reframe(value, whole, visible, side)
        old_cells = _pixels_to_cells(sample["boxes"], side)
        new_cells = _pixels_to_cells(visible, side)
        to_old_cells = old_cells @ affine.inverse @ tf.linalg.inv(new_cells)
        moved = resample(value[..., None], to_old_cells, (side, side), "BILINEAR")
        return tf.ensure_shape(moved[..., 0], value.shape)


def _pixels_to_cells(boxes: tf.Tensor, side: int) -> tf.Tensor:
    """Returns the `[N, 3, 3]` matrices that map each of `[N, 4]` boxes onto its mask's cells."""
    left, top, right, bottom = tf.unstack(boxes, 4, axis=-1)
    x_scale, y_scale = (side / tf.maximum(extent, 1e-3) for extent in (right - left, bottom - top))
    zero = tf.zeros_like(left)
    entries = [x_scale, zero, -left * x_scale, zero, y_scale, -top * y_scale, zero, zero, zero + 1]
    return tf.reshape(tf.stack(entries, axis=-1), (-1, 3, 3))
