"""Box arithmetic. A box is `[..., 4]`: left, top, right, bottom, in pixels.

Coordinates are continuous: the first pixel spans 0 to 1, so a width is right minus left.
"""

import math
from collections.abc import Sequence
from typing import Any

from keras import ops

from zoo.ops.backend import Tensor

_SMALLEST_SIDE = 1e-3  # Keeps the targets of padding finite, so that a zero weight removes them.
_LARGEST_LOG_GROWTH = math.log(1000 / 16)


def sides(boxes: Tensor) -> Tensor:
    """Width and height, `[..., 2]`."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Tensor) -> Tensor:
    """x and y, `[..., 2]`."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def area(boxes: Tensor) -> Tensor:
    width, height = ops.unstack(sides(boxes), axis=-1)
    return width * height


def has_area(boxes: Tensor) -> Tensor:
    return ops.all(sides(boxes) > 0, axis=-1)


def per_corner(size: Any, dtype: Any) -> Tensor:
    """From (height, width), `[..., 2]`, to the order of a box's coordinates, `[..., 4]`."""
    height, width = ops.unstack(ops.cast(ops.array(size), dtype), 2, axis=-1)
    return ops.stack([width, height, width, height], axis=-1)


def clip(boxes: Tensor, size: Any) -> Tensor:
    """Cuts boxes down to an image of `size`, (height, width) as `[..., 2]`."""
    return ops.minimum(ops.maximum(boxes, 0), per_corner(size, boxes.dtype))


def iou(first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union of each pair: `[..., N, 4]` and `[..., M, 4]` to `[..., N, M]`."""
    left, top, right, bottom = zip(
        ops.unstack(first[..., :, None, :], axis=-1),
        ops.unstack(second[..., None, :, :], axis=-1),
        strict=True,
    )
    width = ops.relu(ops.minimum(*right) - ops.maximum(*left))
    height = ops.relu(ops.minimum(*bottom) - ops.maximum(*top))
    shared = width * height
    return ops.divide_no_nan(
        shared, area(first)[..., :, None] + area(second)[..., None, :] - shared
    )


def iou_and_giou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU, and that less the share of their hull that neither fills (Rezatofighi et al., 2019).

    Of boxes `[..., 4]` that broadcast together, to `[...]`.
    """
    lower, upper = ops.minimum(first, second), ops.maximum(first, second)
    width, height = ops.unstack(ops.relu(lower[..., 2:] - upper[..., :2]), axis=-1)
    shared = width * height
    hull = area(ops.concatenate([lower[..., :2], upper[..., 2:]], axis=-1))
    union = area(first) + area(second) - shared
    overlap = ops.divide_no_nan(shared, union)
    return overlap, overlap - ops.divide_no_nan(hull - union, hull)


def to_cxcywh(boxes: Tensor) -> Tensor:
    """To the centre's x and y, the width and the height."""
    return ops.concatenate([centres(boxes), sides(boxes)], axis=-1)


def from_cxcywh(boxes: Tensor) -> Tensor:
    centre, reach = boxes[..., :2], boxes[..., 2:] / 2
    return ops.concatenate([centre - reach, centre + reach], axis=-1)


def encode(boxes: Tensor, anchors: Tensor, weights: Sequence[float]) -> Tensor:
    """The steps from `anchors` to `boxes`: x and y in anchor sides, and log growth of the sides."""
    box_sides, anchor_sides = (ops.maximum(sides(b), _SMALLEST_SIDE) for b in (boxes, anchors))
    shift = (centres(boxes) - centres(anchors)) / anchor_sides
    growth = ops.log(box_sides / anchor_sides)
    return ops.concatenate([shift, growth], axis=-1) * ops.array(weights, boxes.dtype)


def decode(deltas: Tensor, anchors: Tensor, weights: Sequence[float]) -> Tensor:
    """The inverse of `encode`."""
    shift, growth = ops.split(deltas / ops.array(weights, deltas.dtype), 2, axis=-1)
    centre = centres(anchors) + shift * sides(anchors)
    reach = sides(anchors) * ops.exp(ops.minimum(growth, _LARGEST_LOG_GROWTH)) / 2
    return ops.concatenate([centre - reach, centre + reach], axis=-1)
