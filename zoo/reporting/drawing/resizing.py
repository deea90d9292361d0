"""Brings an image and its label maps to the size at which a report shows them."""

import numpy as np
from PIL import Image, ImageOps

from zoo.reporting.drawing.overlays import LONGEST_PICTURE_SIDE

_LEAST_SIDE = 400  # A smaller picture has no room for its labels.


def for_report(image: np.ndarray, longest: int = LONGEST_PICTURE_SIDE) -> np.ndarray:
    """Resizes uint8 `[H, W, 3]` if its longer side is under 400 pixels, or over `longest`."""
    side = max(image.shape[:2])
    scale = min(max(side, _LEAST_SIDE), longest) / side
    height, width = (max(round(scale * length), 1) for length in image.shape[:2])
    return np.asarray(Image.fromarray(image).resize((width, height), reducing_gap=3))


def resize_map(values: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Resizes `[H, W]` to (height, width), taking the nearest value."""
    if values.shape == size:
        return values
    pairs = zip(values.shape, size, strict=True)
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for old, new in pairs)
    return values[:, columns][rows]


def fitted(image: np.ndarray, side: int) -> np.ndarray:
    """Returns a copy of uint8 `[H, W, 3]`, resized so that its longer side is `side`."""
    return np.array(ImageOps.contain(Image.fromarray(image), (side, side)))
