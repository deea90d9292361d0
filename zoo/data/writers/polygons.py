"""Traces masks as polygons, which every labelling tool reads."""

import itertools

import contourpy
import numpy as np
from scipy.spatial import KDTree

from zoo.data import rle

_TOLERANCE = 0.6  # Pixels. Less would keep the stairs of every slanted edge.
_SMALL = 16  # Points of an outline that is left as it is.


def outlines(mask: rle.Rle, *, exact: bool = False) -> list[np.ndarray]:
    """Returns a polygon, `[N, 2]` as x, y, for each part of a mask.

    A polygon cannot have holes, so a hole is joined to the outline by a zero-width slit.

    Args:
        exact: Keeps enough corners for COCO's tools to fill in the very same pixels. That is about
            2.5 times as many for a person to edit.
    """
    left, top, right, bottom = rle.box(mask).astype(int)
    if right == left:
        return []
    window = np.pad(_columns(mask, left, right)[top:bottom], 1)
    tracer = contourpy.contour_generator(z=window, fill_type="OuterOffset")
    reduced, parts = _corners if exact else _simplified, []
    # Just below a half, so that pixels which touch at a corner are one part.
    for points, offsets in zip(*tracer.filled(0.499, 2), strict=True):
        rings = np.split(points.round(1) + np.array([left, top]) - 0.5, offsets[1:-1])
        parts.append(joined([reduced(ring)[:-1] for ring in rings]))
    return parts


def joined(polygons: list[np.ndarray]) -> np.ndarray:
    """Joins `[N, 2]` polygons into one, by zero-width slits between their nearest corners."""
    if not (half := len(polygons) // 2):
        return polygons[0]
    first, second = joined(polygons[:half]), joined(polygons[half:])  # One by one is quadratic.
    distances, nearest = KDTree(first).query(second)
    there, here = distances.argmin(), nearest[distances.argmin()]
    detour = np.roll(second, -there, axis=0)
    return np.concatenate([first[: here + 1], detour, detour[:1], first[here:]])


def _columns(mask: rle.Rle, left: int, right: int) -> np.ndarray:
    """Decodes `[H, right - left]` of a mask, so that a small object in a large image is cheap."""
    height = mask["size"][0]
    ends = rle.runs(mask["counts"]).cumsum().clip(left * height, right * height)
    is_inside = np.arange(len(ends)) % 2 == 1
    return is_inside.repeat(np.diff(ends, prepend=left * height)).reshape(-1, height).T


def _corners(ring: np.ndarray) -> np.ndarray:
    """Leaves out the points of a closed `[N, 2]` ring at which it goes straight on."""
    return ring[np.r_[True, np.diff(ring, 2, axis=0).any(axis=1), True]]


def _simplified(ring: np.ndarray) -> np.ndarray:
    """Simplifies a closed `[N, 2]` ring by Douglas and Peucker's method."""
    if len(ring) <= _SMALL:
        return ring
    is_kept = np.zeros(len(ring), bool)
    corners = np.linspace(0, len(ring) - 1, 5).astype(int)  # So that a thin ring keeps its area.
    is_kept[corners] = True
    spans = list(itertools.pairwise(corners))
    while spans:
        start, end = spans.pop()
        chord, offsets = ring[end] - ring[start], ring[start:end] - ring[start]
        along = np.clip(offsets @ chord / (chord @ chord), 0, 1)
        distances = np.linalg.norm(offsets - along[:, None] * chord, axis=1)
        if distances.max() > _TOLERANCE:
            is_kept[middle := start + distances.argmax()] = True
            spans += [(start, middle), (middle, end)]
    return ring[is_kept]
