"""Panoptic quality (Kirillov et al., 2019) and association quality (Weber et al., 2021)."""

import collections
import dataclasses
from collections.abc import Collection, Iterable

import numpy as np

from zoo.evaluation.metrics.overlaps import Overlaps, Segment, areas


@dataclasses.dataclass(frozen=True)
class Classes:
    """The scored classes are those below `count`, apart from `void`."""

    count: int
    things: Collection[int]
    void: int

    def __contains__(self, label: int) -> bool:
        return 0 <= label < self.count and label != self.void

    def is_crowd(self, segment: Segment) -> bool:
        return segment.label in self.things and segment.instance == 0


def match_segments(overlaps: Overlaps, classes: Classes, *, spare_crowds: bool) -> np.ndarray:
    """Returns `[classes, 3]`: the matches' summed IoU, their number, and the unmatched segments.

    Args:
        spare_crowds: As panopticapi does: a crowd is never matched or missed, and excuses a
            prediction of its class as void does. To DeepLab2 it is a segment like any other.
    """
    true_areas, predicted_areas = areas(overlaps)
    on_void: collections.Counter[Segment] = collections.Counter()
    for (truth, predicted), pixels in overlaps.items():
        on_void[predicted] += pixels * (truth.label == classes.void)
    missed = {
        segment
        for segment in true_areas
        if segment.label in classes and not (spare_crowds and classes.is_crowd(segment))
    }
    surplus = {segment for segment in predicted_areas if segment.label in classes}

    tally = np.zeros((classes.count, 3))
    for (truth, predicted), pixels in overlaps.items():
        union = true_areas[truth] + predicted_areas[predicted] - pixels - on_void[predicted]
        if truth in missed and truth.label == predicted.label and 2 * pixels > union:
            tally[truth.label] += pixels / union, 1, 0
            missed.remove(truth)
            surplus.remove(predicted)
    for truth in missed:
        tally[truth.label, 2] += 1
    for predicted in surplus:
        crowd = Segment(predicted.label, 0)
        on_crowd = overlaps[crowd, predicted] * (spare_crowds and classes.is_crowd(crowd))
        tally[predicted.label, 2] += (
            2 * (on_void[predicted] + on_crowd) <= predicted_areas[predicted]
        )
    return tally


def qualities(tally: np.ndarray) -> dict[str, list[float | None]]:
    """Returns each class's "pq", "sq" and "rq", or None for a class without any segment."""
    figures: dict[str, list[float | None]] = {"pq": [], "sq": [], "rq": []}
    for iou, matches, unmatched in tally.tolist():
        segments = matches + unmatched / 2
        figures["pq"].append(iou / segments if segments else None)
        figures["sq"].append(iou / max(matches, 1) if segments else None)
        figures["rq"].append(matches / segments if segments else None)
    return figures


def associate_tubes(overlaps: Overlaps, classes: Classes) -> tuple[float, int]:
    """Returns the summed association quality of a clip's true tubes, and their number."""
    kept = Overlaps({pair: n for pair, n in overlaps.items() if not classes.is_crowd(pair[0])})
    true_areas, predicted_areas = areas(kept)
    total = sum(
        pixels**2 / (true_areas[truth] + predicted_areas[predicted] - pixels) / true_areas[truth]
        for (truth, predicted), pixels in kept.items()
        if truth.label in classes.things and predicted.label in classes.things
    )
    return total, sum(segment.label in classes.things for segment in true_areas)


def mean_of_known(values: Iterable[float | None]) -> float | None:
    """Returns the mean of the values that are not None, or None if there are none."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
