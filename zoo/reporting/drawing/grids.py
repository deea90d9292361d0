"""Sets images side by side."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

_GAP = 2
_MIN_SIDE = 64


def grid(images: Sequence[np.ndarray], columns: int) -> Image.Image:
    """Tiles uint8 `[H, W, 1 or 3]` images row by row. Small ones are enlarged by whole pixels."""
    height, width = np.max([image.shape[:2] for image in images], axis=0).tolist()
    zoom, columns = max(_MIN_SIDE // max(height, width), 1), min(columns, len(images))
    down, across, rows = zoom * height + _GAP, zoom * width + _GAP, -(-len(images) // columns)
    sheet = np.full((rows * down + _GAP, columns * across + _GAP, 3), 255, np.uint8)
    for index, image in enumerate(images):
        top, left = index // columns * down + _GAP, index % columns * across + _GAP
        enlarged = image.repeat(zoom, 0).repeat(zoom, 1)
        sheet[top : top + enlarged.shape[0], left : left + enlarged.shape[1]] = enlarged
    return Image.fromarray(sheet)
