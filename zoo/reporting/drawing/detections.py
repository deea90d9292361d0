"""Draws boxes and instance masks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.ndimage
from PIL import Image, ImageDraw

from zoo.data import rle
from zoo.data.instances import Instance
from zoo.reporting.drawing.colors import class_colors
from zoo.reporting.drawing.labels import Label, draw_labels
from zoo.reporting.drawing.masks import line_width, packed, tint
from zoo.reporting.drawing.resizing import resize_map

_CROP_SIDE, _CROP_CONTEXT, _MIN_CROP_PIXELS = 128, 1.5, 32
_GREEN, _MAGENTA = (0, 220, 90), (255, 0, 160)


DrawShapes = Callable[[np.ndarray, Sequence[Instance], np.ndarray, np.ndarray], Any]
"""Does what `draw_boxes` does. It may return an x and y for the text of each object."""


def draw_boxes(
    pixels: np.ndarray, objects: Sequence[Instance], scale: np.ndarray, colors: np.ndarray
) -> None:
    """Draws the objects' boxes in place on uint8 `[H, W, 3]`.

    Args:
        scale: The factors, `[2]`, from the objects' x and y to the picture's.
        colors: Of each class, `[classes, 3]`.
    """
    for each in objects:
        _draw_box(pixels, (each.box * np.tile(scale, 2)).tolist(), colors[each.label].tolist())


def draw_objects(
    image: np.ndarray,
    objects: Sequence[Instance],
    class_names: Sequence[str],
    objects_size: tuple[int, ...] | None = None,
    draw_shapes: DrawShapes = draw_boxes,
) -> np.ndarray:
    """Draws each object in the colour of its class, on a copy of uint8 `[H, W, 3]`.

    Args:
        objects_size: The (height, width) that the objects refer to, if it is not the image's.
    """
    pixels, size = image.copy(), image.shape[:2]
    colors = class_colors(len(class_names), has_background=False)
    with_masks = [each for each in objects if each.mask is not None]
    if with_masks:
        with_masks.sort(key=lambda each: -rle.area(each.mask or {}))  # Small ones stay visible.
        numbers = resize_map(_numbered([each.mask or {} for each in with_masks]), size)
        by_number = colors[[0, *(each.label for each in with_masks)]]
        tint(pixels, numbers, by_number, numbers, instances_only=True)
    scale = np.tile(np.divide(size, objects_size or size)[::-1], 2)
    labels = [
        Label(class_names[label], colors[label].tolist(), (box * scale).tolist(), score, track_id)
        for box, label, score, _, track_id, _ in objects
    ]
    if places := draw_shapes(pixels, objects[::-1], scale[:2], colors):
        labels = [e._replace(center=place) for e, place in zip(labels, places[::-1], strict=True)]
    draw_labels(pixels, labels)
    return pixels


def draw_disputed(
    image: np.ndarray,
    objects: Sequence[Instance],
    labelled: Sequence[Instance],
    predicted: Sequence[Instance],
    class_names: Sequence[str],
    objects_size: tuple[int, ...],
) -> np.ndarray:
    """Draws thin white `objects` on a copy of uint8 `[H, W, 3]`, and a few others in bold.

    The `labelled` ones are green, and the `predicted` ones magenta.
    """
    scale = np.tile(np.divide(image.shape[:2], objects_size[:2])[::-1], 2)
    pen, tags = ImageDraw.Draw(picture := Image.fromarray(image)), []
    for each in objects:
        pen.rectangle((each.box * scale).tolist(), outline="white")
    pixels = np.array(picture)
    for title, color, own in ("label", _GREEN, labelled), ("model", _MAGENTA, predicted):
        for box, label, _, mask, *_ in own:
            tags.append(Label(f"{title}: {class_names[label]}", color, (box * scale).tolist()))
            _draw_box(pixels, tags[-1].box, color)
            if mask:
                inside = resize_map(rle.decode(mask), image.shape[:2]) > 0
                pixels[inside & ~scipy.ndimage.binary_erosion(inside, iterations=2)] = color
    draw_labels(pixels, tags)
    return pixels


def crop_around(image: np.ndarray, bbox: Sequence[float], color: Sequence[int]) -> Image.Image:
    """Crops a square of uint8 `[H, W, 3]` around a COCO box (x, y, width, height), and draws it."""
    corner, sides, size = np.array(bbox[:2]), np.array(bbox[2:]), np.array(image.shape[1::-1])
    side = int(np.clip(_CROP_CONTEXT * sides.max(), _MIN_CROP_PIXELS, max(*size, _MIN_CROP_PIXELS)))
    room = size - side  # Where that is negative, the image is centred.
    start = np.where(room > 0, np.clip(corner + (sides - side) / 2, 0, room), room / 2).astype(int)
    square = Image.fromarray(image).crop((*start, *(start + side))).resize((_CROP_SIDE, _CROP_SIDE))
    box = (np.stack([corner, corner + sides]) - start) * _CROP_SIDE / side
    ImageDraw.Draw(square).rectangle(box.ravel().tolist(), outline=tuple(color), width=2)
    return square


def _numbered(masks: Sequence[rle.Rle]) -> np.ndarray:
    """Paints masks into one `[H, W]` map as 1, 2 and so on, without decoding each on its own."""
    height, width = masks[0]["size"]
    by_column = np.zeros(height * width, np.min_scalar_type(len(masks)))
    for number, mask in enumerate(masks, 1):
        changes = np.cumsum(rle.runs(mask["counts"])).tolist()
        for start, end in zip(changes[::2], changes[1::2], strict=False):
            by_column[start:end] = number
    return by_column.reshape(width, height).T


def _draw_box(pixels: np.ndarray, box: Sequence[float], color: Sequence[int]) -> None:
    left, top, right, bottom = (max(round(side), 0) for side in box)
    inside = packed(pixels)[top : max(bottom, top + 1), left : max(right, left + 1)]
    width, rgb = line_width(pixels), packed(np.array(color, np.uint8))
    inside[:width] = inside[-width:] = inside[:, :width] = inside[:, -width:] = rgb
