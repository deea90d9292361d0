"""Draws boxes and instance masks."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from zoo.data import rle
from zoo.data.instances import Instance
from zoo.reporting.drawing.labels import Label, draw_labels, text_size
from zoo.reporting.drawing.overlays import paint_instance, vivid_color

_CROP_SIDE, _CROP_CONTEXT, _MIN_CROP_PIXELS = 128, 1.5, 32


def draw_objects(
    image: np.ndarray, objects: Sequence[Instance], class_names: Sequence[str], step: int = 1
) -> np.ndarray:
    """Draws on a copy of uint8 `[H, W, 3]`, of which it keeps every `step`th pixel.

    Each object has a colour of its own, which a tracked one keeps.
    """
    pixels = image[::step, ::step].copy()
    labels = [
        Label(_caption(each, class_names), vivid_color(each.id or number), each.box / step)
        for number, each in enumerate(objects, 1)
    ]
    largest_first = sorted(zip(objects, labels, strict=True), key=lambda p: -np.prod(p[0].bbox[2:]))
    for each, label in largest_first:
        if each.mask is not None:
            paint_instance(pixels, rle.decode(each.mask)[::step, ::step], np.array(label.color))
    picture = Image.fromarray(pixels)
    pen, width = ImageDraw.Draw(picture), text_size(picture) // 5
    for label in reversed(labels):
        pen.rectangle(list(label.box), outline=tuple(map(int, label.color)), width=width)
    draw_labels(picture, labels)
    return np.asarray(picture)


def _caption(instance: Instance, class_names: Sequence[str]) -> str:
    number = "" if instance.id is None else f"#{instance.id} "
    score = "" if instance.score is None else f" {instance.score:.2f}"
    return f"{number}{class_names[instance.label]}{score}"


def crop_around(image: np.ndarray, bbox: Sequence[float], color: tuple[int, ...]) -> Image.Image:
    """Crops a square of uint8 `[H, W, 3]` around a COCO box (x, y, width, height), and draws it."""
    corner, sides, size = np.array(bbox[:2]), np.array(bbox[2:]), np.array(image.shape[1::-1])
    side = int(np.clip(_CROP_CONTEXT * sides.max(), _MIN_CROP_PIXELS, max(*size, _MIN_CROP_PIXELS)))
    room = size - side  # Where that is negative, the image is centred.
    start = np.where(room > 0, np.clip(corner + (sides - side) / 2, 0, room), room / 2).astype(int)
    square = Image.fromarray(image).crop((*start, *(start + side))).resize((_CROP_SIDE, _CROP_SIDE))
    box = (np.stack([corner, corner + sides]) - start) * _CROP_SIDE / side
    ImageDraw.Draw(square).rectangle(box.ravel().tolist(), outline=color, width=2)
    return square
