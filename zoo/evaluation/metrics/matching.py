"""Pairs one image's found boxes with its true ones at an IoU of 0.5, as COCO does."""

from collections.abc import Sequence
from typing import Any

import hotcoco
import numpy as np

FALSE_ALARM, IGNORED = -1, -2
_LEAST_IOU = 0.5

Entries = Sequence[dict[str, Any]]


def match_boxes(truth: Entries, found: Entries, *, by_class: bool = True) -> np.ndarray:
    """For each of `found`, its index in `truth`, or `FALSE_ALARM`, or on a crowd `IGNORED`.

    Higher scores choose first, so dropping the lower ones changes no other pair.
    """
    matches = np.full(len(found), FALSE_ALARM)
    if not (truth and found):
        return matches
    are_crowds = np.array([each["iscrowd"] for each in truth], bool)
    boxes = [np.array([each["bbox"] for each in side], float) for side in (found, truth)]
    overlaps = hotcoco.mask.iou(boxes[0], boxes[1], are_crowds.tolist())
    if by_class:
        overlaps *= np.equal.outer(*([e["category_id"] for e in side] for side in (found, truth)))
    is_free = ~are_crowds
    near = np.flatnonzero(overlaps.max(axis=1) >= _LEAST_IOU).tolist()
    for index in sorted(near, key=lambda index: -found[index]["score"]):
        if (row := overlaps[index] * is_free).max() >= _LEAST_IOU:
            matches[index], is_free[row.argmax()] = row.argmax(), False
        elif (overlaps[index] * are_crowds).max() >= _LEAST_IOU:
            matches[index] = IGNORED
    return matches


def f1_score(truth: Entries, found: Entries) -> float | None:
    """None for an image in which there is nothing to find, and nothing is found."""
    matches = match_boxes(truth, found)
    total = sum(not each["iscrowd"] for each in truth) + np.sum(matches != IGNORED)
    return float(2 * np.sum(matches >= 0) / total) if total else None
