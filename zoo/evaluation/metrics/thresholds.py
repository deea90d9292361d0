"""The score thresholds of best F1, and the mistakes that a detector makes at them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.evaluation.metrics.matching import FALSE_ALARM, IGNORED, Entries, match_boxes
from zoo.evaluation.protocol import Scores
from zoo.models import Thresholds

MIN_OBJECTS = 20
"""For a class to get a threshold of its own. Fewer would fit it to chance."""
_NOTE = (
    "Precision, recall and F1 are of boxes at an IoU of 0.5, above the thresholds of best F1. "
    "Those were chosen on these images, which flatters the three."
)


class Pair(NamedTuple):
    """A true object and a detection in the image `key`. A miss or a false alarm lacks one."""

    key: str
    truth: dict[str, Any] | None
    detection: dict[str, Any] | None


class OperatingPoint:
    """Chooses the thresholds on `images`, those of a `CocoAccumulator`.

    Args:
        floor: The score below which the detector has reported nothing.

    Attributes:
        thresholds: None if nothing true was found.
        pairs: The matches above the thresholds. Leftover boxes may pair across classes.
        confusion: Objects by true and by predicted class, with the background last in both.
    """

    def __init__(
        self, images: Sequence[Mapping[str, Any]], category_ids: Sequence[int], floor: float
    ) -> None:
        self._labels = {category: label for label, category in enumerate(category_ids)}
        matches = [match_boxes(image["truth"], image["found"]) for image in images]
        self.thresholds = self._best(images, matches, floor)
        limits = (self.thresholds or Thresholds(floor)).of_classes(len(category_ids))
        self._limits = dict(zip(category_ids, limits, strict=True))
        self.pairs = [p for both in zip(images, matches, strict=True) for p in self._pairs(*both)]
        self.confusion = np.zeros((len(category_ids) + 1,) * 2, int)
        for pair in self.pairs:
            self.confusion[self.label_of(pair.truth), self.label_of(pair.detection)] += 1

    def is_kept(self, detection: Mapping[str, Any]) -> bool:
        """Returns whether a detection scores above the threshold of its class."""
        return detection["score"] > self._limits[detection["category_id"]]

    def label_of(self, entry: Mapping[str, Any] | None) -> int:
        """Returns an object's class as a row of `confusion`. None is the background."""
        return len(self._labels) if entry is None else self._labels[entry["category_id"]]

    def scores(self, class_names: Sequence[str]) -> Scores:
        hits = np.diag(self.confusion)[:-1]
        predicted, true = self.confusion.sum(axis=0)[:-1], self.confusion.sum(axis=1)[:-1]
        columns = {
            "threshold": self.thresholds.per_class if self.thresholds else [None] * len(hits),
            "precision": map(_share, hits, predicted),
            "recall": map(_share, hits, true),
        }
        return {
            "threshold": self.thresholds.overall if self.thresholds else None,
            "precision": _share(hits.sum(), predicted.sum()) or 0.0,
            "recall": _share(hits.sum(), true.sum()) or 0.0,
            "f1": _share(2 * hits.sum(), predicted.sum() + true.sum()) or 0.0,
            **{
                f"{k}_per_class": dict(zip(class_names, v, strict=True)) for k, v in columns.items()
            },
            "per_class_columns": list(columns),
            "note": _NOTE,
        }

    def _best(
        self, images: Sequence[Mapping[str, Any]], matches: Sequence[np.ndarray], floor: float
    ) -> Thresholds | None:
        rows = [
            (self.label_of(entry), entry["score"], match >= 0)
            for image, image_matches in zip(images, matches, strict=True)
            for entry, match in zip(image["found"], image_matches.tolist(), strict=True)
            if match != IGNORED
        ]
        labels, scores, hits = np.reshape(rows, (-1, 3)).T
        true = [self.label_of(e) for image in images for e in image["truth"] if not e["iscrowd"]]
        if (overall := best_threshold(scores, hits, len(true), floor)) is None:
            return None
        per_class = [
            best_threshold(scores[labels == label], hits[labels == label], num_objects, floor)
            if num_objects >= MIN_OBJECTS
            else None
            for label, num_objects in enumerate(np.bincount(true, minlength=len(self._labels)))
        ]
        return Thresholds(overall, per_class)

    def _pairs(self, image: Mapping[str, Any], matches: np.ndarray) -> Iterator[Pair]:
        key, alarms = image["key"], []
        missed = {
            index: entry for index, entry in enumerate(image["truth"]) if not entry["iscrowd"]
        }
        for entry, match in zip(image["found"], matches.tolist(), strict=True):
            if self.is_kept(entry):
                if match >= 0:
                    yield Pair(key, missed.pop(match), entry)
                elif match == FALSE_ALARM:
                    alarms.append(entry)
        yield from _leftovers(key, list(missed.values()), alarms)


def _leftovers(key: str, missed: Entries, alarms: Entries) -> Iterator[Pair]:
    matches = match_boxes(missed, alarms, by_class=False).tolist()
    for entry, match in zip(alarms, matches, strict=True):
        yield Pair(key, missed[match] if match >= 0 else None, entry)
    yield from (
        Pair(key, entry, None) for index, entry in enumerate(missed) if index not in matches
    )


def best_threshold(scores: np.ndarray, hits: np.ndarray, wanted: int, floor: float) -> float | None:
    """Returns the threshold of best F1 for detections' `scores` and `hits`, both `[N]`.

    It lies halfway between the last score worth keeping and the next, in as few digits as it can.
    """
    if not hits.any():
        return None
    order = np.argsort(-scores)
    scores, next_scores = scores[order], np.append(scores[order][1:], floor)
    f1 = 2 * np.cumsum(hits[order]) / (wanted + np.arange(1, len(scores) + 1))
    last = np.where(scores > next_scores, f1, 0).argmax()  # No threshold parts equal scores.
    middle = float(scores[last] + next_scores[last]) / 2
    short = (round(middle, digits) for digits in range(2, 9))
    return next((value for value in short if next_scores[last] < value < scores[last]), middle)


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
