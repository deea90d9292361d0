"""Matches one image's detections to its true boxes at an IoU of 0.5, as COCO does."""

from collections.abc import Sequence
from typing import Any

import hotcoco
import numpy as np

FALSE_ALARM, IGNORED = -1, -2
_MIN_IOU = 0.5

Entries = Sequence[dict[str, Any]]


def match_boxes(truth: Entries, detections: Entries, *, by_class: bool = True) -> np.ndarray:
    """Returns each detection's index in `truth`, or `FALSE_ALARM`, or on a crowd `IGNORED`.

    Higher scores choose first, so dropping the lower ones changes no other pair.
    """
    matches = np.full(len(detections), FALSE_ALARM)
    if not (truth and detections):
        return matches
    are_crowds = np.array([entry["iscrowd"] for entry in truth], bool)
    boxes = [np.array([entry["bbox"] for entry in side], float) for side in (detections, truth)]
    overlaps = hotcoco.mask.iou(boxes[0], boxes[1], are_crowds.tolist())
    if by_class:
        overlaps *= np.equal.outer(
            *([e["category_id"] for e in side] for side in (detections, truth))
        )
    is_free = ~are_crowds
    near = np.flatnonzero(overlaps.max(axis=1) >= _MIN_IOU).tolist()
    for index in sorted(near, key=lambda index: -detections[index]["score"]):
        if (row := overlaps[index] * is_free).max() >= _MIN_IOU:
            matches[index], is_free[row.argmax()] = row.argmax(), False
        elif (overlaps[index] * are_crowds).max() >= _MIN_IOU:
            matches[index] = IGNORED
    return matches
