"""Draws oriented boxes."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from zoo.data.instances import Instance
from zoo.data.readers.objects.shapes import corners_of
from zoo.reporting.drawing.masks import line_width


def draw_oriented_boxes(
    pixels: np.ndarray, objects: Sequence[Instance], scale: np.ndarray, colors: np.ndarray
) -> list[list[float]]:
    """Does what `draw_boxes` does on uint8 `[H, W, 3]`, with each object's "oriented_boxes".

    It returns a place above each one's top corner. That of the upright box may be far from it.
    """
    pen, places = ImageDraw.Draw(picture := Image.fromarray(pixels)), []
    for each in objects:
        corners = corners_of(each.fields["oriented_boxes"].tolist()) * scale - 0.5
        ring = corners[[0, 1, 2, 3, 0, 1]].ravel().tolist()  # Once past the start, for its joint.
        pen.line(ring, tuple(colors[each.label].tolist()), line_width(pixels), joint="curve")
        places.append((corners[corners[:, 1].argmin()] - (0, 5 * line_width(pixels))).tolist())
    pixels[:] = picture
    return places
