"""The arithmetic of oriented boxes.

A box is `[..., 5]`: its centre's x and y, its width and its height in pixels, and the angle of its
width in radians, clockwise on the screen. (w, h, t), (h, w, t + pi/2) and (w, h, t + pi) are one
box, and every function here treats them alike.
"""

import math
from collections.abc import Callable, Sequence

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.detection.outputs import Output, Parts, where_rows
from zoo.ops.precision import dtype_of

# The corners' places along the width and the height, clockwise from the top left.
_ALONG, _ACROSS = (-0.5, 0.5, 0.5, -0.5), (-0.5, -0.5, 0.5, 0.5)
_TINY = 1e-12


def area(boxes: Tensor) -> Tensor:
    """Returns the area, `[...]`, of boxes `[..., 5]`."""
    return boxes[..., 2] * boxes[..., 3]


def axes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the unit vectors along the width and the height of `[..., 5]`, each `[..., 2]`."""
    cos, sin = ops.cos(boxes[..., 4]), ops.sin(boxes[..., 4])
    return ops.stack([cos, sin], axis=-1), ops.stack([-sin, cos], axis=-1)


def corners(boxes: Tensor) -> Tensor:
    """Returns the x and y of the corners of `[..., 5]`, `[..., 4, 2]`, clockwise on the screen."""
    along, across = axes(boxes)
    width, height = along * boxes[..., 2:3], across * boxes[..., 3:4]
    pairs = zip(_ALONG, _ACROSS, strict=True)
    return ops.stack([boxes[..., :2] + a * width + b * height for a, b in pairs], axis=-2)


def upright(boxes: Tensor) -> Tensor:
    """Returns the upright boxes around `[..., 5]`, `[..., 4]` as left, top, right, bottom."""
    along, across = axes(boxes)
    reach = (ops.abs(along) * boxes[..., 2:3] + ops.abs(across) * boxes[..., 3:4]) / 2
    return ops.concatenate([boxes[..., :2] - reach, boxes[..., :2] + reach], axis=-1)


def canonical(boxes: Tensor) -> Tensor:
    """Rewrites `[..., 5]` so that the width is the longer side, at an angle from -pi/2 to pi/2."""
    x, y, width, height, angle = ops.unstack(boxes, 5, axis=-1)
    angle = ops.where(height > width, angle + math.pi / 2, angle)
    angle = angle - math.pi * ops.floor(angle / math.pi + 0.5)
    return ops.stack([x, y, ops.maximum(width, height), ops.minimum(width, height), angle], -1)


def mapped(boxes: Tensor, move: Callable[[Tensor], Tensor]) -> Tensor:
    """Moves `[..., 5]` by an affine map, which `move` applies to points `[..., 2]`.

    An uneven stretch makes a parallelogram. The box then keeps its area and its longer side.
    """
    boxes = canonical(boxes)
    centre = move(boxes[..., :2])
    # Whole sides and not unit vectors, so that rounding at the far centre matters little.
    (along_x, along_y), (across_x, across_y) = (
        ops.unstack(move(boxes[..., :2] + axis * boxes[..., side, None]) - centre, 2, axis=-1)
        for side, axis in enumerate(axes(boxes), 2)
    )
    width = ops.sqrt(along_x**2 + along_y**2)
    height = ops.abs(along_x * across_y - along_y * across_x) / ops.maximum(width, _TINY)
    rest = ops.stack([width, height, angle_of(along_x, along_y)], axis=-1)
    return canonical(ops.concatenate([centre, rest], axis=-1))


def trimmed(boxes: Tensor, windows: Tensor) -> Tensor:
    """Shortens `[..., 5]` to where their middle lines leave upright `windows`, `[..., 4]`.

    The width goes first, and then the height of what is left. A box outside gets no area.
    """
    centres, sides = boxes[..., :2], []
    for index, axis in enumerate(axes(boxes), 2):
        axis = ops.where(ops.abs(axis) < 1e-6, 1e-6, axis)
        # How far from the centre the line crosses each of the window's edges.
        crossings = [(corner - centres) / axis for corner in ops.split(windows, 2, axis=-1)]
        first = ops.maximum(*ops.split(ops.minimum(*crossings), 2, axis=-1))  # `max` needs a box.
        last = ops.minimum(*ops.split(ops.maximum(*crossings), 2, axis=-1))
        half = boxes[..., index, None] / 2
        first, last = (ops.minimum(ops.maximum(each, -half), half) for each in (first, last))
        centres = centres + axis * (first + last) / 2
        sides.append(ops.relu(last - first))
    return ops.concatenate([centres, *sides, 0 * first + boxes[..., 4:]], axis=-1)


def angle_of(x: Tensor, y: Tensor) -> Tensor:
    """Returns the angle of the vectors (x, y), `[...]`, from -pi to pi. It is 0 for (0, 0)."""
    return ops.arctan2(y, ops.where(ops.abs(x) < _TINY, _TINY, x))


def in_frame(boxes: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Returns how far points `[..., M, 2]` lie from the centres of boxes `[..., 5]`.

    The distances are along the width and along the height, each `[..., M]`.
    """
    x, y = (points[..., axis] - boxes[..., axis, None] for axis in range(2))
    cos, sin = ops.cos(boxes[..., 4:]), ops.sin(boxes[..., 4:])
    return x * cos + y * sin, y * cos - x * sin


def contains(boxes: Tensor, points: Tensor, min_side: float = 0.0) -> Tensor:
    """Returns boolean `[..., M]`: which of the points `[..., M, 2]` lie in boxes `[..., 5]`."""
    along, across = in_frame(boxes, points)
    reach = ops.maximum(boxes[..., 2:4], min_side) / 2
    return (ops.abs(along) <= reach[..., :1]) & (ops.abs(across) <= reach[..., 1:])


def iou(box: Tensor, others: Tensor) -> Tensor:
    """Returns the exact IoU, `[..., M]`, of each `box`, `[..., 5]`, with `[..., M, 5]`."""
    return iou_with(others)(box)


def iou_with(others: Tensor) -> Callable[[Tensor], Tensor]:
    """Prepares `[..., M, 5]` for a loop that takes their `iou` with other boxes."""
    x, y, width, height, angle = (others[..., None, :, index] for index in range(5))

    # A half turn leaves the square as it is, and gives two edges the steps of the opposite two.
    signs = ops.array([[1], [-1]], dtype_of(others))
    cos, sin, areas = ops.cos(angle), ops.sin(angle), area(others)
    sides = (width * cos, -height * sin), (width * sin, height * cos)  # In x, and in y.
    # The long axis is last, so that the ops run along it.
    edges = [ops.concatenate(pair, axis=-1) for pair in sides]
    corner_x, corner_y = (
        ops.concatenate([signs * centre - (u + v) / 2, signs * centre + (u - v) / 2], axis=-1)
        for centre, (u, v) in zip((x, y), sides, strict=True)
    )

    def overlaps(box: Tensor) -> Tensor:
        x, y, width, height, angle = ops.split(box[..., None], 5, axis=-2)
        cos, sin = ops.cos(angle), ops.sin(angle)
        # In these units the box is the square from -1 to 1.
        along, across = (2 / ops.maximum(side, _TINY) for side in (width, height))
        rows = (cos * along, sin * along), (-sin * across, cos * across)
        starts, steps = (
            [vectors[0] * of_x + vectors[1] * of_y for of_x, of_y in rows]
            for vectors in ((corner_x - signs * x, corner_y - signs * y), edges)
        )
        own = area(box)[..., None]
        shared = ops.relu(_area_in_square(starts, steps) * (own / 4))
        return shared / ops.maximum(own + areas - shared, _TINY)

    return overlaps


def _area_in_square(starts: Sequence[Tensor], steps: Sequence[Tensor]) -> Tensor:
    """Returns how much of M polygons lies in the square from (-1, -1) to (1, 1), `[..., M]`.

    By Green's theorem, that is the integral of -y dx around a polygon, with x and y clipped to the
    square. It takes no sorting and no cases, so it has a gradient and runs in every export.

    Args:
        starts: The x and the y, each `[..., 2, 2M]`, at which each polygon's 4 edges begin.
        steps: From there to the edges' ends, clockwise, each `[..., 1, 2M]`.
    """

    def crossings(start: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the shares of an edge's length at which it enters and leaves -1 to 1."""
        inverse = step / (-_TINY - step * step)
        middle, reach = start * inverse, ops.abs(inverse)
        return middle - reach, middle + reach

    first, last = (ops.clip(share, 0, 1) for share in crossings(starts[0], steps[0]))
    # Between those two, the clipped y is level, slopes, and is level again.
    turns = [ops.minimum(ops.maximum(e, first), last) for e in crossings(starts[1], steps[1])]
    halfway = (turns[0] + turns[1]) / 2
    first_y, last_y = (ops.clip(starts[1] + share * steps[1], -1, 1) for share in (first, last))
    heights = ops.sum(first_y * (first - halfway) + last_y * (halfway - last), axis=-2)
    return ops.add(*ops.split(ops.squeeze(steps[0], -2) * heights, 2, axis=-1))


def gaussian_iou(first: Tensor, second: Tensor) -> Tensor:
    """Returns ProbIoU (Llerena et al., 2021), `[..., N, M]`, of `[..., N, 5]` and `[..., M, 5]`.

    It compares two boxes as Gaussians, which is far cheaper than `iou` and ranks much alike.
    """

    def gaussians(boxes: Tensor) -> list[Tensor]:
        """Returns x, y, the covariance's xx, yy and xy, and the root of its determinant."""
        x, y, width, height, angle = ops.unstack(boxes, 5, axis=-1)
        mean, gap = (width**2 + height**2) / 24, (width**2 - height**2) / 24
        cos, sin = gap * ops.cos(2 * angle), gap * ops.sin(2 * angle)
        return [x, y, mean + cos, mean - cos, sin, width * height / 12]

    ours = [each[..., :, None] for each in gaussians(first)]
    theirs = [each[..., None, :] for each in gaussians(second)]
    dx, dy = ours[0] - theirs[0], ours[1] - theirs[1]
    xx, yy, xy = (ours[index] + theirs[index] for index in (2, 3, 4))
    inverse = 1 / ops.maximum(xx * yy - xy * xy, _TINY)
    distance = ops.relu((yy * dx - 2 * xy * dy) * dx + xx * dy * dy) * inverse
    bhattacharyya = ops.exp(-distance / 4) * ops.sqrt(4 * ours[5] * theirs[5] * inverse)
    return 1 - ops.sqrt(ops.relu(1 - bhattacharyya))


def encode(boxes: Tensor) -> Tensor:
    """Converts `[..., 5]` to codes, `[..., 7]`, which are continuous where angles wrap.

    After the centre and the log of the mean side come two vectors. One has twice the box's angle,
    and the log of its aspect ratio as a length, so it vanishes for a square. The other has four
    times the angle, and so still turns with a square.
    """
    x, y, width, height, angle = ops.unstack(boxes, 5, axis=-1)
    log_width, log_height = (ops.log(ops.maximum(side, 1e-3)) for side in (width, height))
    doubled = [(log_width - log_height) * wave(2 * angle) for wave in (ops.cos, ops.sin)]
    quadrupled = [wave(4 * angle) for wave in (ops.cos, ops.sin)]
    return ops.stack([x, y, (log_width + log_height) / 2, *doubled, *quadrupled], axis=-1)


def decode(codes: Tensor) -> Tensor:
    """Undoes `encode`, from `[..., 7]` to `[..., 5]`. The codes may be predicted or averaged."""
    x, y, log_side, cos2, sin2, cos4, sin4 = ops.unstack(codes, 7, axis=-1)
    # The first vector, squared as a complex number, points as the second does. The longer a box
    # is, the more it decides.
    angle = angle_of(cos2**2 - sin2**2 + cos4 / 4, 2 * cos2 * sin2 + sin4 / 4) / 4
    log_aspect = ops.clip(cos2 * ops.cos(2 * angle) + sin2 * ops.sin(2 * angle), -8, 8)
    width, height = (ops.exp(log_side + sign * log_aspect) for sign in (0.5, -0.5))
    return ops.stack([x, y, width, height, angle], axis=-1)


class OrientedBoxes(Output):
    """An oriented box for each detection, `[B, D, 5]`."""

    def moved(self, values: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return mapped(values, lambda points: points * scale + shift)

    def overlaps_in(self, first: Tensor, second: Tensor, windows: Tensor) -> Tensor:
        """Compares the boxes themselves. Slanted neighbours have nearly the same upright box."""
        return gaussian_iou(trimmed(first, windows), trimmed(second, windows))

    def joined(self, values: Tensor, parts: Parts) -> Tensor:
        """Returns the box around all parts, `[T, D, 5]`, at the angle of the largest."""
        is_largest = area(values) >= parts.maxima(area(values))
        angles = parts.maxima(where_rows(is_largest, values[..., 4:], -4))
        frames = ops.concatenate([ops.zeros_like(values[..., :4]), angles], axis=-1)
        places = ops.stack(in_frame(frames, corners(values)), axis=-1)
        first, last = -parts.maxima(-ops.min(places, -2)), parts.maxima(ops.max(places, -2))
        middle, (along, across) = (first + last) / 2, axes(frames)
        centres = along * middle[..., :1] + across * middle[..., 1:]
        return canonical(ops.concatenate([centres, last - first, angles], axis=-1))

    def distance(self, first: Tensor, second: Tensor, box: Tensor) -> Tensor:
        return (1 - iou(first, second[None])[0]) / 3
