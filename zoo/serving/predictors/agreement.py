"""Measures how closely an export's outputs match those of `predict`, from 0 to 1.

`slack` widens each tolerance, for the precisions that round more.
"""

from collections.abc import Mapping

import numpy as np

from zoo.ops.detection.boxes import iou
from zoo.ops.detection.outputs import Masks, Output

_BACKGROUND_WEIGHT = 0.01


def of_labels(expected: np.ndarray, exported: np.ndarray) -> float:
    """Returns the share of equal pixels in two label maps, in which background counts for 1%.

    At its full weight, background would let a blank map pass. At none, one stray pixel would fail
    a blank image. The commonest label is taken for background.
    """
    labels, counts = np.unique(expected, return_counts=True)
    is_equal = expected == exported
    discount = np.sum(is_equal & (expected == labels[counts.argmax()])) * (1 - _BACKGROUND_WEIGHT)
    return float((is_equal.sum() - discount) / (expected.size - discount))


def of_pictures(expected: np.ndarray, exported: np.ndarray, slack: float) -> float:
    """Returns the share of two uint8 images' values that differ by 2 levels at most."""
    return float(np.mean(np.abs(expected.astype(int) - exported) <= 2 * slack))


def of_detections(
    expected: Mapping[str, np.ndarray],
    exported: Mapping[str, np.ndarray],
    slack: float,
    thresholds: Mapping[int, float] | None = None,
    kinds: Mapping[str, Output] = {"detection_masks": Masks()},
) -> float | None:
    """Returns the share of both sides' `[B, D]` detections that have a match, weighted by score.

    It is None if there are none to compare.

    Args:
        thresholds: By exported class. Rounding may push a score across its threshold, so a
            detection that is so close to it needs no match.
        kinds: Of the further outputs, by name. Those that are there must be close too.
    """
    matched, total, tolerance = 0.0, 0.0, 0.01 * slack
    threshold_of = np.vectorize(lambda label: (thresholds or {}).get(label, -1.0), otypes=[float])
    for one, other in (expected, exported), (exported, expected):
        scores, classes = one["detection_scores"], one["detection_classes"]
        is_match = iou(one["original_boxes"], other["original_boxes"]).numpy() > 1 - 0.03 * slack
        is_match &= classes[..., None] == other["detection_classes"][:, None]
        is_match &= np.abs(scores[..., None] - other["detection_scores"][:, None]) < tolerance
        is_match &= (scores[..., None] > 0) & (other["detection_scores"][:, None] > 0)
        for name in kinds.keys() & one.keys():
            for image, row, column in np.argwhere(is_match):
                pair, box = (
                    (one[name][image, row], other[name][image, column]),
                    one["original_boxes"],
                )
                is_match[image, row, column] = (
                    kinds[name].distance(*pair, box[image, row]) < tolerance
                )
        has_match = is_match.any(axis=-1)
        counts = has_match | (scores >= threshold_of(classes) + tolerance)
        matched, total = matched + (scores * has_match).sum(), total + (scores * counts).sum()
    return float(matched / total) if total else None
