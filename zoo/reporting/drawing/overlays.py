"""Paints class labels over images."""

import colorsys
from collections.abc import Mapping, Sequence

import numpy as np
import scipy.ndimage
from PIL import Image, ImageDraw, ImageFont

LONGEST_PICTURE_SIDE = 640  # For the pictures of an evaluation.
_GOLDEN_TURN = (5**0.5 - 1) / 2
_OPACITY = 0.45
_INSTANCE_OPACITY = 0.6
_TEXT_SIZE = 14
_LINE = 22
_PAPER, _INK = (255, 255, 255), (30, 30, 30)


def vivid_color(number: int) -> tuple[float, float, float]:
    """Returns a fixed RGB colour in 0..255 for a number. Nearby numbers get distant colours."""
    red, green, blue = colorsys.hsv_to_rgb(
        number * _GOLDEN_TURN % 1, 0.85, (1, 0.72)[number // 8 % 2]
    )
    return 255 * red, 255 * green, 255 * blue


_CLASS_COLORS = np.array([(0, 0, 0), *map(vivid_color, range(254)), (255, 255, 255)], np.uint8)


def class_colors(labels: np.ndarray) -> np.ndarray:
    """Maps labels `[...]` to uint8 `[..., 3]`: black for 0, white for 255, and never grey."""
    return _CLASS_COLORS[np.where(labels > 255, labels % 254 + 1, labels)]


def overlay(image: np.ndarray, labels: np.ndarray, ignore_label: int | None = None) -> np.ndarray:
    """Tints uint8 `[H, W, 3]` by `[H, W]` labels. Class 0 is dimmed and void is pale."""
    grey = Image.fromarray(image).convert("L").convert("RGB")  # Only a class may give a colour.
    colors = class_colors(
        labels if ignore_label is None else np.where(labels == ignore_label, 255, labels)
    )
    return np.asarray(Image.blend(grey, Image.fromarray(colors), _OPACITY))


def paint_instance(pixels: np.ndarray, inside: np.ndarray, color: np.ndarray) -> None:
    """Tints and outlines the `[H, W]` mask `inside` on `[H, W, 3]`, in place."""
    rows, columns = (np.flatnonzero(inside.any(axis)) for axis in (1, 0))
    if not rows.size:
        return
    window = np.s_[max(rows[0] - 1, 0) : rows[-1] + 2, max(columns[0] - 1, 0) : columns[-1] + 2]
    pixels, inside = pixels[window], inside[window]
    grey = pixels[inside].mean(axis=-1, keepdims=True)
    pixels[inside] = grey * (1 - _INSTANCE_OPACITY) + color * _INSTANCE_OPACITY
    pixels[inside & ~scipy.ndimage.binary_erosion(inside, border_value=1)] = color


def with_legend(
    panels: Mapping[str, np.ndarray], labels: Sequence[int], class_names: Sequence[str]
) -> Image.Image:
    """Sets titled pictures of one size side by side, above the names of `labels`."""
    height, width, _ = next(iter(panels.values())).shape
    font = ImageFont.load_default(_TEXT_SIZE)
    full_width = width * len(panels)

    places, x, y = [], 6, _LINE + height + 4
    for label in labels:
        length = _LINE + 12 + round(font.getlength(" ".join(class_names[label].split())))
        if x > 6 and x + length > full_width:
            x, y = 6, y + _LINE
        places.append((x, y))
        x += length

    sheet = Image.new("RGB", (full_width, y + _LINE), _PAPER)
    pen = ImageDraw.Draw(sheet)
    for index, (title, picture) in enumerate(panels.items()):
        sheet.paste(Image.fromarray(picture), (index * width, _LINE))
        pen.text((index * width + 6, 2), title, _INK, font)
    for label, (x, y) in zip(labels, places, strict=True):
        pen.rectangle((x, y + 2, x + 13, y + 15), tuple(class_colors(np.asarray(label)).tolist()))
        pen.text((x + 18, y), " ".join(class_names[label].split()), _INK, font)
    return sheet
