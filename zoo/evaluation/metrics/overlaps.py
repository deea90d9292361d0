"""The pixels that true and predicted segments share: all that panoptic and video scores need.

The overlaps of several frames add up to those of the frames side by side.
"""

import collections
from typing import NamedTuple

import numpy as np


class Segment(NamedTuple):
    """A class and an instance number. Instance 0 is stuff, or the crowd of a thing."""

    label: int
    instance: int


Overlaps = collections.Counter[tuple[Segment, Segment]]
"""Pixels by (true, predicted) segment."""


def count_overlaps(
    true_labels: np.ndarray, true_instances: np.ndarray, labels: np.ndarray, instances: np.ndarray
) -> Overlaps:
    """Counts the pixels of each pair of a true and a predicted segment, from four `[H, W]` maps."""
    maps = [array.ravel() for array in (true_labels, true_instances, labels, instances)]
    # Neighbours mostly agree, and sorting their runs is far quicker than sorting the pixels.
    starts = _starts_of_runs(maps)
    runs, lengths = (
        np.stack([array[starts] for array in maps]),
        np.diff(starts, append=maps[0].size),
    )
    order = np.lexsort(runs[::-1])
    firsts = _starts_of_runs(runs[:, order])
    kinds, pixels = runs[:, order[firsts]].T, np.add.reduceat(lengths[order], firsts)
    return Overlaps(
        {
            (Segment(*kind[:2]), Segment(*kind[2:])): int(count)
            for kind, count in zip(kinds.tolist(), pixels, strict=True)
        }
    )


def _starts_of_runs(rows: list[np.ndarray] | np.ndarray) -> np.ndarray:
    """Returns the indices, from 0, at which any of several equally long rows changes."""
    is_new = np.zeros(len(rows[0]), bool)
    is_new[0] = True
    for row in rows:
        is_new[1:] |= row[1:] != row[:-1]
    return np.flatnonzero(is_new)


def areas(overlaps: Overlaps) -> tuple[collections.Counter[Segment], collections.Counter[Segment]]:
    """Returns the areas of the true segments, and those of the predicted ones."""
    true: collections.Counter[Segment] = collections.Counter()
    predicted: collections.Counter[Segment] = collections.Counter()
    for (truth, prediction), pixels in overlaps.items():
        true[truth] += pixels
        predicted[prediction] += pixels
    return true, predicted
