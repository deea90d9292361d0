"""Box arithmetic. A box is `[..., 4]`: left, top, right, bottom, in pixels.

Coordinates are continuous: the first pixel spans 0 to 1, so a width is right minus left.
"""

import math
from collections.abc import Sequence

from keras import ops

from zoo.ops.backend import Size, Tensor

_MIN_SIDE = 1e-3  # Keeps the targets of padding finite, so that a zero weight removes them.
_MAX_LOG_SCALE = math.log(1000 / 16)


def sides(boxes: Tensor) -> Tensor:
    """Returns the width and height, `[..., 2]`, of boxes `[..., 4]`."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Tensor) -> Tensor:
    """Returns the centre's x and y, `[..., 2]`, of boxes `[..., 4]`."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def area(boxes: Tensor) -> Tensor:
    """Returns the area, `[...]`, of boxes `[..., 4]`."""
    width, height = ops.unstack(sides(boxes), axis=-1)
    return width * height


def has_area(boxes: Tensor) -> Tensor:
    """Returns whether boxes `[..., 4]` have a positive width and height, as boolean `[...]`."""
    return ops.all(sides(boxes) > 0, axis=-1)


def per_corner(size: Size, dtype: str) -> Tensor:
    """Turns (height, width), `[..., 2]`, into (width, height, width, height), `[..., 4]`."""
    height, width = ops.unstack(ops.cast(ops.array(size), dtype), 2, axis=-1)
    return ops.stack([width, height, width, height], axis=-1)


def clip(boxes: Tensor, size: Size) -> Tensor:
    """Clips boxes `[..., 4]` to an image of `size`, which is (height, width) as `[..., 2]`."""
    return ops.minimum(ops.maximum(boxes, 0), per_corner(size, boxes.dtype))


def iou(first: Tensor, second: Tensor) -> Tensor:
    """Returns the pairwise IoU, `[..., N, M]`, of boxes `[..., N, 4]` and `[..., M, 4]`."""
    left, top, right, bottom = zip(
        ops.unstack(first[..., :, None, :], axis=-1),
        ops.unstack(second[..., None, :, :], axis=-1),
        strict=True,
    )
    width = ops.relu(ops.minimum(*right) - ops.maximum(*left))
    height = ops.relu(ops.minimum(*bottom) - ops.maximum(*top))
    intersection = width * height
    return ops.divide_no_nan(
        intersection, area(first)[..., :, None] + area(second)[..., None, :] - intersection
    )


def iou_and_giou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the IoU and the generalised IoU (Rezatofighi et al., 2019), each `[...]`.

    The boxes, `[..., 4]`, are compared element by element, with broadcasting.
    """
    lower, upper = ops.minimum(first, second), ops.maximum(first, second)
    width, height = ops.unstack(ops.relu(lower[..., 2:] - upper[..., :2]), axis=-1)
    intersection = width * height
    hull = area(ops.concatenate([lower[..., :2], upper[..., 2:]], axis=-1))
    union = area(first) + area(second) - intersection
    overlap = ops.divide_no_nan(intersection, union)
    return overlap, overlap - ops.divide_no_nan(hull - union, hull)


def to_cxcywh(boxes: Tensor) -> Tensor:
    """Converts corners `[..., 4]` to centre x, centre y, width and height, `[..., 4]`."""
    return ops.concatenate([centres(boxes), sides(boxes)], axis=-1)


def from_cxcywh(boxes: Tensor) -> Tensor:
    """Converts centre x, centre y, width and height, `[..., 4]`, to corners `[..., 4]`."""
    centre, half_sides = boxes[..., :2], boxes[..., 2:] / 2
    return ops.concatenate([centre - half_sides, centre + half_sides], axis=-1)


def encode(boxes: Tensor, anchors: Tensor, weights: Sequence[float]) -> Tensor:
    """Returns the regression deltas, `[..., 4]`, from `anchors` to `boxes`, both `[..., 4]`.

    They are R-CNN's (dx, dy, log dw, log dh), times `weights`.
    """
    box_sides, anchor_sides = (ops.maximum(sides(b), _MIN_SIDE) for b in (boxes, anchors))
    shift = (centres(boxes) - centres(anchors)) / anchor_sides
    log_scale = ops.log(box_sides / anchor_sides)
    return ops.concatenate([shift, log_scale], axis=-1) * ops.array(weights, boxes.dtype)


def decode(deltas: Tensor, anchors: Tensor, weights: Sequence[float]) -> Tensor:
    """Applies `encode`'s deltas, `[..., 4]`, to `anchors`, `[..., 4]`, to get boxes `[..., 4]`."""
    shift, log_scale = ops.split(deltas / ops.array(weights, deltas.dtype), 2, axis=-1)
    centre = centres(anchors) + shift * sides(anchors)
    half_sides = sides(anchors) * ops.exp(ops.minimum(log_scale, _MAX_LOG_SCALE)) / 2
    return ops.concatenate([centre - half_sides, centre + half_sides], axis=-1)
