"""Writes class ids as a PNG file."""

from pathlib import Path

import numpy as np
from PIL import Image

from zoo.data.palette import PALETTE


def write_mask(path: Path, labels: np.ndarray) -> None:
    """Writes `[H, W]` ids with VOC's palette; past 255, as 16-bit grey."""
    if labels.max(initial=0) > 255:
        picture = Image.fromarray(labels.astype(np.uint16))
    else:
        picture = Image.fromarray(labels.astype(np.uint8))
        picture.putpalette(PALETTE.tobytes())
    picture.save(path, "PNG")
