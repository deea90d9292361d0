"""Gives each class one colour, which every picture and legend uses."""

import colorsys

import numpy as np

_GOLDEN_TURN = (5**0.5 - 1) / 2
# Hues come close again after 8 golden turns, so each 8 classes take the next (saturation, value).
_SHADES = (0.85, 1.0), (0.9, 0.62), (0.42, 1.0)


def _palette(count: int) -> np.ndarray:
    hsv = [(n * _GOLDEN_TURN % 1, *_SHADES[n // 8 % len(_SHADES)]) for n in range(count)]
    return (255 * np.array([colorsys.hsv_to_rgb(*color) for color in hsv])).astype(np.uint8)


_PALETTE = _palette(1024)


def class_colors(count: int, has_background: bool) -> np.ndarray:
    """Returns the colours of `count` classes, uint8 `[count, 3]`. None of them is grey.

    With `has_background`, class 0 is black and the colours start at class 1. So a class has the
    same colour for a segmenter as for a detector, whose classes lack the background.
    """
    colors = _PALETTE[(np.arange(count) - has_background) % len(_PALETTE)]
    colors[: int(has_background)] = 0
    return colors
