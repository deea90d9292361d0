"""A close look at one box."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

_SIDE = 128
_CONTEXT = 1.5
_MIN_PIXELS = 32


def crop_around(image: np.ndarray, bbox: Sequence[float], color: tuple[int, ...]) -> Image.Image:
    """Crops a square of uint8 `[H, W, 3]` around a COCO box (x, y, width, height), and draws it."""
    corner, sides, size = np.array(bbox[:2]), np.array(bbox[2:]), np.array(image.shape[1::-1])
    side = int(np.clip(_CONTEXT * sides.max(), _MIN_PIXELS, max(*size, _MIN_PIXELS)))
    room = size - side  # Where that is negative, the image is centred.
    start = np.where(room > 0, np.clip(corner + (sides - side) / 2, 0, room), room / 2).astype(int)
    square = Image.fromarray(image).crop((*start, *(start + side))).resize((_SIDE, _SIDE))
    box = (np.stack([corner, corner + sides]) - start) * _SIDE / side
    ImageDraw.Draw(square).rectangle(box.ravel().tolist(), outline=color, width=2)
    return square
