"""Computes Pascal VOC's colours for the labels 0 to 255."""

import numpy as np


def _voc_palette() -> np.ndarray:
    """Deals a label's bits out to red, green and blue in turn, from each one's top bit down."""
    labels = np.arange(256)
    palette = np.zeros((256, 3), np.uint8)
    for bit in range(8):
        palette[:, bit % 3] |= ((labels >> bit & 1) << (7 - bit // 3)).astype(np.uint8)
    return palette


PALETTE = _voc_palette()
