"""Defines a demo scene's things, as polygons from (-1, -1) to (1, 1), with y downwards.

A part names a paint, and each thing gets its paints at random: colour never tells the class.
"""

import functools
from typing import NamedTuple

import numpy as np

MAIN, SECOND, DARK, LIGHT = range(4)


class Part(NamedTuple):
    paint: int
    outline: np.ndarray


def ellipse(
    x: float, y: float, width: float, height: float, turns: tuple[float, float] = (0, 1)
) -> np.ndarray:
    return _arc(turns) * (width, height) + (x, y)


@functools.cache
def _arc(turns: tuple[float, float]) -> np.ndarray:
    angles = 2 * np.pi * np.linspace(*turns, 32)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def box(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return polygon(left, top, right, top, right, bottom, left, bottom)


def polygon(*coordinates: float) -> np.ndarray:
    return np.reshape(coordinates, (-1, 2))


def _envelope(width: float) -> np.ndarray:
    dome = ellipse(0, -0.25, 0.8 * width, 0.75, turns=(0.39, 1.11))
    return np.concatenate([dome, polygon(0.22 * width, 0.72, -0.22 * width, 0.72)])


FIGURES = {
    "balloon": [
        Part(MAIN, _envelope(1)),
        Part(SECOND, _envelope(0.62)),
        Part(MAIN, _envelope(0.22)),
        Part(DARK, box(-0.2, 0.72, 0.2, 1)),
    ],
    "house": [
        Part(DARK, box(0.4, -0.85, 0.62, -0.3)),
        Part(MAIN, box(-0.8, -0.15, 0.8, 1)),
        Part(SECOND, polygon(-1, -0.1, 0, -1, 1, -0.1)),
        Part(DARK, box(-0.55, 0.25, -0.12, 1)),
        Part(LIGHT, box(0.12, 0.15, 0.58, 0.6)),
    ],
    "tree": [
        Part(DARK, box(-0.17, 0.2, 0.17, 1)),
        Part(MAIN, ellipse(-0.45, 0.02, 0.5, 0.46)),
        Part(MAIN, ellipse(0.45, 0.02, 0.5, 0.46)),
        Part(MAIN, ellipse(0, -0.42, 0.62, 0.58)),
        *(
            Part(SECOND, ellipse(x, y, 0.1, 0.1))
            for x, y in [(-0.6, 0.05), (-0.2, -0.6), (0.28, -0.45), (0.58, 0.1), (-0.05, -0.05)]
        ),
    ],
    "car": [
        Part(SECOND, polygon(-0.8, 0.25, -0.5, -0.35, 0.35, -0.35, 0.75, 0.25)),
        Part(LIGHT, polygon(-0.55, 0.15, -0.38, -0.2, 0.27, -0.2, 0.5, 0.15)),
        Part(MAIN, polygon(-1.15, 0.15, 0.8, 0.15, 1.15, 0.35, 1.15, 0.75, -1.15, 0.75)),
        *(Part(DARK, ellipse(x, 0.72, 0.28, 0.28)) for x in (-0.62, 0.62)),
        *(Part(LIGHT, ellipse(x, 0.72, 0.11, 0.11)) for x in (-0.62, 0.62)),
    ],
}
FLYING = {"balloon"}
MOVING = {"balloon", "car"}
