"""Box arithmetic. A box is `[..., 4]`: left, top, right, bottom, in pixels.

Coordinates are continuous: the first pixel spans 0 to 1, so a width is right minus left.
"""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

_SMALLEST_SIDE = 1e-3  # Keeps the targets of padding finite, so that a zero weight removes them.
_LARGEST_LOG_GROWTH = math.log(1000 / 16)


def sides(boxes: tf.Tensor) -> tf.Tensor:
    """Width and height, `[..., 2]`."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: tf.Tensor) -> tf.Tensor:
    """x and y, `[..., 2]`."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def area(boxes: tf.Tensor) -> tf.Tensor:
    width, height = tf.unstack(sides(boxes), axis=-1)
    return width * height


def has_area(boxes: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(sides(boxes) > 0, axis=-1)


def per_corner(size: Any, dtype: tf.DType) -> tf.Tensor:
    """From (height, width), `[..., 2]`, to the order of a box's coordinates, `[..., 4]`."""
    height, width = tf.unstack(tf.cast(size, dtype), 2, axis=-1)
    return tf.stack([width, height, width, height], axis=-1)


def clip(boxes: tf.Tensor, size: Any) -> tf.Tensor:
    """Cuts boxes down to an image of `size`, (height, width) as `[..., 2]`."""
    return tf.minimum(tf.maximum(boxes, 0), per_corner(size, boxes.dtype))


def iou(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Intersection over union of each pair: `[..., N, 4]` and `[..., M, 4]` to `[..., N, M]`."""
    left, top, right, bottom = zip(
        tf.unstack(first[..., :, None, :], axis=-1),
        tf.unstack(second[..., None, :, :], axis=-1),
        strict=True,
    )
    width = tf.nn.relu(tf.minimum(*right) - tf.maximum(*left))
    height = tf.nn.relu(tf.minimum(*bottom) - tf.maximum(*top))
    shared = width * height
    return tf.math.divide_no_nan(
        shared, area(first)[..., :, None] + area(second)[..., None, :] - shared
    )


def encode(boxes: tf.Tensor, anchors: tf.Tensor, weights: Sequence[float]) -> tf.Tensor:
    """The steps from `anchors` to `boxes`: x and y in anchor sides, and log growth of the sides."""
    box_sides, anchor_sides = (tf.maximum(sides(b), _SMALLEST_SIDE) for b in (boxes, anchors))
    shift = (centres(boxes) - centres(anchors)) / anchor_sides
    growth = tf.math.log(box_sides / anchor_sides)
    return tf.concat([shift, growth], axis=-1) * tf.constant(weights, boxes.dtype)


def decode(deltas: tf.Tensor, anchors: tf.Tensor, weights: Sequence[float]) -> tf.Tensor:
    """The inverse of `encode`."""
    shift, growth = tf.split(deltas / tf.constant(weights, deltas.dtype), 2, axis=-1)
    centre = centres(anchors) + shift * sides(anchors)
    reach = sides(anchors) * tf.exp(tf.minimum(growth, _LARGEST_LOG_GROWTH)) / 2
    return tf.concat([centre - reach, centre + reach], axis=-1)
