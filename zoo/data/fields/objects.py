"""Defines the kinds of field that locate each object in the image: boxes, masks and points."""

import dataclasses

import tensorflow as tf

from zoo.data.fields.affine import Affine, AxisAligned, resample
from zoo.data.fields.kinds import PerObject, Sample
from zoo.data.objects import MASK_SIZE
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.box_masks import reframe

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
        sides = tf.minimum(box_ops.sides(whole), affine.far_corner)  # No more could be visible.
        return is_mostly_visible(visible_sides, sides, affine)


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


def is_mostly_visible(visible_sides: tf.Tensor, sides: tf.Tensor, affine: Affine) -> tf.Tensor:
    """Returns bool `[N]`: whether a crop leaves enough of both `sides`, `[N, 2]`, of each box."""
    needed = tf.maximum(affine.min_visible * sides, tf.minimum(0.999 * sides, _MIN_SIDE))
    return tf.reduce_all(visible_sides >= needed, axis=-1)


def painted_masks(masks: tf.Tensor, boxes: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Returns boolean `[H, W]`: the pixels of any of the masks `[N, M, M]` in `[N, 4]` boxes."""
    to_cells = _pixels_to_cells(boxes, masks.shape[-1])
    return tf.reduce_any(resample(masks[..., None], to_cells, size, "BILINEAR")[..., 0] > 0.5, 0)


def cells_of_boxes(is_set: tf.Tensor, boxes: tf.Tensor, side: int) -> tf.Tensor:
    """Reads boolean `[H, W]` at the cells of the masks that span `[N, 4]` boxes, to `[N, M, M]`."""
    steps = (tf.range(side, dtype=tf.float32) + 0.5) / side
    centres = boxes[:, :2, None] + box_ops.sides(boxes)[..., None] * steps
    last = tf.reverse(tf.shape(is_set), [0])[:, None] - 1
    x, y = tf.unstack(tf.clip_by_value(tf.cast(centres, tf.int32), 0, last), 2, axis=1)
    places = y[:, :, None] * tf.shape(is_set)[1] + x[:, None]
    return tf.cast(tf.gather(tf.reshape(is_set, [-1]), places), tf.float32)


def tightened(masks: tf.Tensor, boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Shrinks `[N, 4]` boxes to what their masks `[N, M, M]` fill. It returns masks and boxes."""
    side, is_filled = masks.shape[-1], masks > 0.5
    lines = tf.cast(tf.stack([tf.reduce_any(is_filled, axis) for axis in (1, 2)], 1), tf.int32)
    before, after = (
        tf.cast(tf.argmax(each, -1), tf.float32) / side * box_ops.sides(boxes)
        for each in (lines, lines[..., ::-1])
    )
    tight = boxes + tf.concat([before, -after], axis=-1)
    return reframe(masks, boxes, tight, side), tight


def _pixels_to_cells(boxes: tf.Tensor, side: int) -> tf.Tensor:
    """Returns the `[N, 3, 3]` matrices that map each of `[N, 4]` boxes onto its mask's cells."""
    left, top, right, bottom = tf.unstack(boxes, 4, axis=-1)
    x_scale, y_scale = (side / tf.maximum(extent, 1e-3) for extent in (right - left, bottom - top))
    zero = tf.zeros_like(left)
    entries = [x_scale, zero, -left * x_scale, zero, y_scale, -top * y_scale, zero, zero, zero + 1]
    return tf.reshape(tf.stack(entries, axis=-1), (-1, 3, 3))
