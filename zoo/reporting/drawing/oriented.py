"""Draws oriented boxes."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from zoo.data.instances import Instance
from zoo.data.readers.objects.shapes import corners_of
from zoo.reporting.drawing.masks import line_width


def draw_oriented_boxes(
    pixels: np.ndarray, objects: Sequence[Instance], scale: np.ndarray, colors: np.ndarray
) -> None:
    """Does what `draw_boxes` does on uint8 `[H, W, 3]`, with each object's "oriented_boxes"."""
    pen = ImageDraw.Draw(picture := Image.fromarray(pixels))
    for each in objects:
        corners = corners_of(each.fields["oriented_boxes"].tolist()) * scale - 0.5
        ring = corners[[0, 1, 2, 3, 0, 1]].ravel().tolist()  # Once past the start, for its joint.
        pen.line(ring, tuple(colors[each.label].tolist()), line_width(pixels), joint="curve")
    pixels[:] = picture
