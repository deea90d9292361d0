"""The pixels that true and predicted segments share: all that panoptic and video scores need.

The overlaps of several frames add up to those of the frames side by side.
"""

import collections
from typing import Any, NamedTuple

import numpy as np


class Segment(NamedTuple):
    """Instance 0 is stuff, or the crowd of a thing."""

    label: int
    instance: int


Overlaps = collections.Counter[tuple[Segment, Segment]]
"""Pixels by (true, predicted) segment."""


def count_overlaps(
    true_labels: np.ndarray, true_instances: np.ndarray, labels: np.ndarray, instances: np.ndarray
) -> Overlaps:
    """Of four `[H, W]` maps."""
    maps = [each.ravel() for each in (true_labels, true_instances, labels, instances)]
    # Neighbours mostly agree, and sorting their runs is far quicker than sorting the pixels.
    starts = _starts_of_runs(maps)
    runs, lengths = np.stack([each[starts] for each in maps]), np.diff(starts, append=maps[0].size)
    order = np.lexsort(runs[::-1])
    firsts = _starts_of_runs(runs[:, order])
    kinds, pixels = runs[:, order[firsts]].T, np.add.reduceat(lengths[order], firsts)
    return Overlaps(
        {
            (Segment(*kind[:2]), Segment(*kind[2:])): int(count)
            for kind, count in zip(kinds.tolist(), pixels, strict=True)
        }
    )


def _starts_of_runs(rows: Any) -> np.ndarray:
    """The places at which any of several equally long rows changes, from 0."""
    is_new = np.zeros(len(rows[0]), bool)
    is_new[0] = True
    for row in rows:
        is_new[1:] |= row[1:] != row[:-1]
    return np.flatnonzero(is_new)


def areas(overlaps: Overlaps) -> tuple[collections.Counter[Segment], collections.Counter[Segment]]:
    """Of the true segments, and of the predicted ones."""
    true: collections.Counter[Segment] = collections.Counter()
    predicted: collections.Counter[Segment] = collections.Counter()
    for (truth, prediction), pixels in overlaps.items():
        true[truth] += pixels
        predicted[prediction] += pixels
    return true, predicted
