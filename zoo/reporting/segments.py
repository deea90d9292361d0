"""Draws panoptic segments and depth."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from zoo.reporting.overlays import overlay, paint_instance, vivid_color

_DEPTH_RAMP = np.array(
    [(252, 250, 190), (250, 140, 90), (180, 55, 120), (80, 18, 125), (10, 8, 40)]
)
_DEPTH_SPAN = 30  # The farthest depth that gets its own colour, over the nearest.


def overlay_segments(
    image: np.ndarray,
    labels: np.ndarray,
    instances: np.ndarray,
    class_names: Sequence[str],
    ignore_label: int,
) -> np.ndarray:
    """Tints uint8 `[H, W, 3]`: stuff faintly by class, and each instance with outline and name."""
    grey = image.mean(axis=-1, keepdims=True)
    pixels = (overlay(image, labels, ignore_label) + grey) / 2
    captions = []
    is_instance = (instances > 0) & (labels != ignore_label)
    for label, number in np.unique(
        [labels[is_instance], instances[is_instance]], axis=1
    ).T.tolist():
        inside = (labels == label) & (instances == number)
        pixels[inside] = image[inside]
        paint_instance(pixels, inside, np.array(vivid_color(number)))
        rows, columns = np.nonzero(inside)
        captions.append((np.median(columns), np.median(rows), " ".join(class_names[label].split())))

    picture = Image.fromarray(pixels.astype(np.uint8))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(max(max(picture.size) // 55, 9))
    for x, y, caption in captions:
        pen.text((x, y), caption, "white", font, "mm", stroke_width=1, stroke_fill="black")
    return np.asarray(picture)


def depth_colors(metres: np.ndarray, max_depth: float) -> np.ndarray:
    """From `[H, W]` to uint8 `[H, W, 3]`: near is bright, on a log scale, and unknown is grey."""
    farness = 1 + np.log(np.maximum(metres, 1e-6) / max_depth) / np.log(_DEPTH_SPAN)
    stops = np.linspace(0, 1, len(_DEPTH_RAMP))
    colors = np.stack([np.interp(farness, stops, channel) for channel in _DEPTH_RAMP.T], axis=-1)
    return np.where(metres[..., None] > 0, colors, 128).astype(np.uint8)
