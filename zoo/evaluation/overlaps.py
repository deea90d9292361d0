"""The pixels that true and predicted segments share: all that panoptic and video scores need.

The overlaps of several frames add up to those of the frames side by side.
"""

import collections
from typing import NamedTuple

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
    is_new = np.logical_or.reduce([each[1:] != each[:-1] for each in maps])
    starts = np.flatnonzero(np.append(True, is_new))
    runs = np.stack([each[starts] for each in maps], axis=1)
    kinds, kind_of_run = np.unique(runs, axis=0, return_inverse=True)
    pixels = np.bincount(kind_of_run.ravel(), np.diff(starts, append=maps[0].size))
    return Overlaps(
        {
            (Segment(*kind[:2]), Segment(*kind[2:])): int(count)
            for kind, count in zip(kinds.tolist(), pixels, strict=True)
        }
    )


def areas(overlaps: Overlaps) -> tuple[collections.Counter[Segment], collections.Counter[Segment]]:
    """Of the true segments, and of the predicted ones."""
    true: collections.Counter[Segment] = collections.Counter()
    predicted: collections.Counter[Segment] = collections.Counter()
    for (truth, prediction), pixels in overlaps.items():
        true[truth] += pixels
        predicted[prediction] += pixels
    return true, predicted
