"""Draws subjects' keypoints and skeletons."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from zoo.data.instances import Instance
from zoo.data.skeletons import HIDDEN, visibility_of
from zoo.reporting.drawing.colors import class_colors
from zoo.reporting.drawing.masks import line_width


def draw_skeletons(
    edges: Sequence[Sequence[int]],
    pixels: np.ndarray,
    objects: Sequence[Instance],
    scale: np.ndarray,
    colors: np.ndarray,
) -> None:
    """Does what `draw_boxes` does on uint8 `[H, W, 3]`, and adds each object's "keypoints".

    Each keypoint has a colour of its own, and a hidden one is a ring. `edges` join pairs of them.
    """
    pen, width = ImageDraw.Draw(picture := Image.fromarray(pixels)), line_width(pixels)
    for each in objects:
        color, keypoints = (
            tuple(colors[each.label].tolist()),
            each.fields["keypoints"].reshape(-1, 3),
        )
        places, visibility = keypoints[:, :2] * scale - 0.5, visibility_of(each)
        pen.rectangle((each.box * np.tile(scale, 2)).tolist(), outline=color)
        for edge in map(list, edges):
            if visibility[edge].all():
                pen.line(places[edge].ravel().tolist(), color, width)
        own_colors = class_colors(len(places), has_background=False).tolist()
        for index in np.flatnonzero(visibility).tolist():
            own, is_hidden = tuple(own_colors[index]), visibility[index] == HIDDEN
            fill, outline = (None, own) if is_hidden else (own, (0, 0, 0))
            pen.circle(places[index].tolist(), 1.5 + 1.2 * width, fill, outline)
    pixels[:] = picture
