"""Refuses boxes and points that cannot be an image's pixels. SAM would outline something anyway."""

from collections.abc import Sequence

import numpy as np

from zoo.errors import UserError

# How far a box may reach past the image, as a share of its side. Not every detector clips boxes.
_OVERHANG = 0.2


def check_boxes(boxes: np.ndarray, size: Sequence[int]) -> None:
    """Checks `[N, 4]` as left, top, right, bottom, for an image of that (height, width)."""
    extent = np.array(size[::-1])
    for box in boxes:
        start, end = box[:2], box[2:]
        # A box of one whole pixel in the corner is real.
        if np.abs(box).max() <= 1 + _OVERHANG and (end - start < 0.999).any() and (box % 1).any():
            raise UserError(
                f"The box {_listed(box)} is in fractions of the image. Give left, top, right, "
                f"bottom in pixels: {_to_pixels(size)}"
            )
        if (end <= start).any():
            raise UserError(
                f"The box {_listed(box)} is empty as left, top, right, bottom. If it is x, y, "
                f"width, height, give {_listed(np.append(start, start + end))}."
            )
        overhang = np.maximum(-start, end - extent) / extent
        if (overhang > _OVERHANG).any() or (start >= extent).any() or (end <= 0).any():
            raise UserError(
                f"The box {_listed(box)} reaches outside the image, which is {_sides(size)}. Give "
                "left, top, right, bottom in the pixels of this image."
            )


def check_points(points: np.ndarray, size: Sequence[int]) -> None:
    """Checks `[N, 2]` as x and y, for an image of that (height, width)."""
    if ((points >= 0) & (points <= 1)).all() and (points % 1).any():
        raise UserError(
            f"The point {_listed(points[0])} is in fractions of the image. Give x, y in pixels: "
            f"{_to_pixels(size)}"
        )
    for point in points:
        if (point < 0).any() or (point > size[::-1]).any():
            raise UserError(
                f"The point {_listed(point)} is outside the image, which is {_sides(size)}. Give "
                "x, y in the pixels of this image, from its top left corner."
            )


def _listed(numbers: np.ndarray) -> str:
    return f"[{','.join(f'{each:g}' for each in numbers)}]"


def _sides(size: Sequence[int]) -> str:
    return f"{size[1]} pixels wide and {size[0]} high"


def _to_pixels(size: Sequence[int]) -> str:
    return f"multiply x by {size[1]} and y by {size[0]}."
