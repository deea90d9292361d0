"""Matches one image's detections to its true boxes, as COCO does."""

from collections.abc import Callable, Sequence
from typing import Any

import hotcoco
import numpy as np

FALSE_ALARM, IGNORED = -1, -2

Entries = Sequence[dict[str, Any]]
Overlaps = Callable[[Entries, Entries], np.ndarray]


def box_overlaps(detections: Entries, truth: Entries) -> np.ndarray:
    """Returns the IoU of each pair, `[D, N]`. For a crowd, it is the share that lies in it."""
    boxes = [np.array([entry["bbox"] for entry in side], float) for side in (detections, truth)]
    return hotcoco.mask.iou(boxes[0], boxes[1], [bool(entry["iscrowd"]) for entry in truth])


def match_boxes(
    truth: Entries,
    detections: Entries,
    overlaps_of: Overlaps = box_overlaps,
    *,
    by_class: bool = True,
    min_overlap: float = 0.5,
) -> np.ndarray:
    """Returns each detection's index in `truth`, or `FALSE_ALARM`, or on a crowd `IGNORED`.

    Higher scores choose first, so dropping the lower ones changes no other pair.
    """
    matches = np.full(len(detections), FALSE_ALARM)
    if not (truth and detections):
        return matches
    are_crowds = np.array([entry["iscrowd"] for entry in truth], bool)
    overlaps = overlaps_of(detections, truth)
    if by_class:
        overlaps *= np.equal.outer(
            *([e["category_id"] for e in side] for side in (detections, truth))
        )
    is_free = ~are_crowds
    near = np.flatnonzero(overlaps.max(axis=1) >= min_overlap).tolist()
    for index in sorted(near, key=lambda index: -detections[index]["score"]):
        if (row := overlaps[index] * is_free).max() >= min_overlap:
            matches[index], is_free[row.argmax()] = row.argmax(), False
        elif (overlaps[index] * are_crowds).max() >= min_overlap:
            matches[index] = IGNORED
    return matches
