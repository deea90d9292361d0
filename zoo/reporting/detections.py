"""Draws boxes and instance masks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from zoo.data import rle
from zoo.reporting.overlays import class_colors, paint_instance

_LEAST_DRAWN_SCORE = 0.3


class Instance(NamedTuple):
    """One object on the host. A true one has no score."""

    box: np.ndarray
    label: int
    score: float | None
    mask: rle.Rle | None

    @property
    def is_confident(self) -> bool:
        return self.score is None or self.score >= _LEAST_DRAWN_SCORE


def found_objects(detections: Mapping[str, np.ndarray], size: tuple[int, int]) -> list[Instance]:
    """From one image's part of what `Detector.detect` returns, in an image of `size`."""
    masks = detections.get("instance_masks")
    return [
        Instance(
            box,
            int(detections["classes"][index]),
            float(detections["scores"][index]) if "scores" in detections else None,
            None if masks is None else rle.paste(masks[index], box, size),
        )
        for index, box in enumerate(detections["boxes"][: detections["count"]])
    ]


def draw_objects(
    image: np.ndarray, objects: Sequence[Instance], class_names: Sequence[str], every: int = 1
) -> np.ndarray:
    """Draws on a copy of uint8 `[H, W, 3]`, of which it keeps each `every`th pixel."""
    pixels = image[::every, ::every].copy()
    colors = class_colors(np.array([each.label % 254 + 1 for each in objects], int))
    for each, color in zip(objects, colors, strict=True):
        if each.mask is not None:
            paint_instance(pixels, rle.decode(each.mask)[::every, ::every], color)

    picture = Image.fromarray(pixels)
    pen, text_size = ImageDraw.Draw(picture), max(max(picture.size) // 55, 9)
    font = ImageFont.load_default(text_size)
    for each, color in reversed(list(zip(objects, colors.tolist(), strict=True))):
        left, top, right, bottom = (each.box / every).tolist()
        pen.rectangle((left, top, right, bottom), outline=tuple(color), width=text_size // 5)
        caption = " ".join(class_names[each.label].split())
        caption += "" if each.score is None else f" {each.score:.2f}"
        width, top = font.getlength(caption) + 4, max(top - text_size - 2, 0)
        left = max(min(left, picture.width - width), 0)
        pen.rectangle((left, top, left + width, top + text_size + 2), tuple(color))
        is_dark = np.dot(color, (0.3, 0.6, 0.1)) < 130
        pen.text((left + 2, top), caption, "white" if is_dark else "black", font)
    return np.asarray(picture)
