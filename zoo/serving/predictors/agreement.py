"""How far an exported model's answer is that of `predict`, from 0 to 1."""

from collections.abc import Mapping

import numpy as np

from zoo.ops.detection.boxes import iou

Arrays = Mapping[str, np.ndarray]

_PLAIN_WEIGHT = 0.01


def of_labels(expected: np.ndarray, found: np.ndarray) -> float:
    """The share of equal pixels, without those that both give the commonest label.

    Otherwise a blank answer would pass on any image that is mostly background. A few of them still
    count, so that a stray pixel on a blank image does not fail.
    """
    labels, counts = np.unique(expected, return_counts=True)
    is_equal = expected == found
    plain = np.sum(is_equal & (expected == labels[counts.argmax()])) * (1 - _PLAIN_WEIGHT)
    return float((is_equal.sum() - plain) / (expected.size - plain))


def of_pictures(expected: np.ndarray, found: np.ndarray, slack: float) -> float:
    """The share of uint8 values that differ by a level or two, times `slack`."""
    return float(np.mean(np.abs(expected.astype(int) - found) <= 2 * slack))


def of_detections(expected: Arrays, found: Arrays, slack: float) -> float | None:
    """The share of both sides' detections, weighed by score, that have a match on the other.

    None if neither has any.
    """
    matched, total = 0.0, 0.0
    for one, other in (expected, found), (found, expected):
        scores = one["detection_scores"]
        is_match = iou(one["original_boxes"], other["original_boxes"]).numpy() > 1 - 0.03 * slack
        is_match &= one["detection_classes"][..., None] == other["detection_classes"][:, None]
        is_match &= np.abs(scores[..., None] - other["detection_scores"][:, None]) < 0.01 * slack
        if "detection_masks" in one:
            for image, row, column in np.argwhere(is_match):
                gap = one["detection_masks"][image, row] - other["detection_masks"][image, column]
                is_match[image, row, column] = np.abs(gap).mean() < 0.01 * slack
        matched, total = matched + (scores * is_match.any(axis=-1)).sum(), total + scores.sum()
    return float(matched / total) if total else None
