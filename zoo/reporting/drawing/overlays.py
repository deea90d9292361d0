"""Paints class labels over images, and sets such pictures side by side above a legend."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from zoo.reporting.drawing.colors import class_colors
from zoo.reporting.drawing.labels import font_of, shortened
from zoo.reporting.drawing.masks import tint

LONGEST_PICTURE_SIDE = 640  # For the pictures of an evaluation.
_SMALL_SIDE = 256
_TEXT_SIZE, _LINE, _GAP, _SWATCH = 14, 22, 12, 14  # Pixels.
_MAX_IN_LEGEND = 60
_PAPER, _INK = (255, 255, 255), (30, 30, 30)


def overlay(image: np.ndarray, labels: np.ndarray, ignore_label: int | None = None) -> np.ndarray:
    """Tints uint8 `[H, W, 3]` by `[H, W]` labels. Class 0 is dimmed and void is pale."""
    colors = class_colors(max(int(labels.max()) + 1, 0), has_background=True)
    colors[np.arange(len(colors)) == ignore_label] = _PAPER
    tint(pixels := image.copy(), labels, colors)
    return pixels


def with_legend(
    panels: Mapping[str, np.ndarray],
    labels: Sequence[int],
    class_names: Sequence[str],
    has_background: bool = True,
) -> Image.Image:
    """Sets titled pictures side by side, above the names and colours of `labels`.

    Args:
        panels: uint8 `[H, W, 1 or 3]` of one size. Small ones are enlarged by whole pixels.
        has_background: As in `class_colors`.
    """
    font, size = font_of(_TEXT_SIZE), next(iter(panels.values())).shape[:2]
    zoom = max(_SMALL_SIDE // max(size), 1)
    widths = [max(zoom * size[1], round(font.getlength(title))) + _GAP for title in panels]
    *lefts, right = itertools.accumulate(widths, initial=0)
    width = right - _GAP

    names = [class_names[label] for label in labels[:_MAX_IN_LEGEND]]
    if len(labels) > len(names):
        names.append(f"and {len(labels) - len(names)} more")
    names = [shortened(name, font, width - _SWATCH - 4) for name in names]
    places, x, y = [], 0, _LINE + zoom * size[0] + 6
    for name in names:
        length = _SWATCH + 4 + round(font.getlength(name))
        if x and x + length > width:
            x, y = 0, y + _LINE
        places.append((x, y))
        x += length + _GAP

    sheet = Image.new("RGB", (width, y + _LINE * bool(names)), _PAPER)
    pen = ImageDraw.Draw(sheet)
    for left, (title, panel) in zip(lefts, panels.items(), strict=True):
        enlarged = np.broadcast_to(panel, (*size, 3)).repeat(zoom, 0).repeat(zoom, 1)
        sheet.paste(Image.fromarray(enlarged), (left, _LINE))
        pen.text((left, 2), title, _INK, font)
    for name, (x, y) in zip(names, places, strict=True):
        pen.text((x + _SWATCH + 4, y), name, _INK, font)
    colors = class_colors(len(class_names), has_background)
    for label, (x, y) in zip(labels[:_MAX_IN_LEGEND], places, strict=False):
        pen.rectangle((x, y + 2, x + _SWATCH - 1, y + _SWATCH + 1), tuple(colors[label].tolist()))
    return sheet
