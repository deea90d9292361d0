"""Sets images side by side."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

_GAP = 2
_SMALLEST_SIDE = 64


def grid(images: Sequence[np.ndarray], columns: int) -> Image.Image:
    """Of uint8 `[H, W, 1 or 3]`, row by row. Small images are enlarged by whole pixels."""
    height, width, _ = images[0].shape
    zoom, columns = max(_SMALLEST_SIDE // max(height, width), 1), min(columns, len(images))
    down, across, rows = zoom * height + _GAP, zoom * width + _GAP, -(-len(images) // columns)
    sheet = np.full((rows * down + _GAP, columns * across + _GAP, 3), 255, np.uint8)
    for index, image in enumerate(images):
        top, left = index // columns * down, index % columns * across
        sheet[top + _GAP : top + down, left + _GAP : left + across] = image.repeat(zoom, 0).repeat(
            zoom, 1
        )
    return Image.fromarray(sheet)
