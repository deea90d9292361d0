"""A detector's hits and mistakes at its score thresholds, and the thresholds of best F1."""

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.evaluation.metrics.confusion import ConfusionMatrix
from zoo.evaluation.metrics.matching import (
    FALSE_ALARM,
    IGNORED,
    Entries,
    Overlaps,
    box_overlaps,
    match_boxes,
)
from zoo.evaluation.protocol import FixedThresholds, Scores
from zoo.models import Thresholds

MIN_OBJECTS = 20
"""For a class to get a threshold of its own. Fewer would fit it to chance."""
_WHICH_THRESHOLDS = {
    "chosen": "the thresholds of best F1. Choosing those on the same images flatters the model a "
    "little",
    "stored": "the thresholds that are stored in the model, which predict applies",
    "default": "{:g}, which predict applies because the model has no stored thresholds",
    "given": "{:g}, the threshold that you gave",
}


class Pair(NamedTuple):
    """A true object and a detection in the image `key`. A miss or a false alarm lacks one."""

    key: str
    truth: dict[str, Any] | None
    detection: dict[str, Any] | None


class OperatingPoint:
    """Counts hits and mistakes in `images`, those of a `CocoAccumulator`.

    Args:
        floor: The score below which the detector has reported nothing.
        fixed: The thresholds to count at, and then each image lists the detections that pass
            them under "kept". By default it chooses the thresholds of best F1.
        overlaps: Measures how well detections fit true objects. From 0.5 up, they match.

    Attributes:
        thresholds: By the data's classes. None if they were to be chosen, and nothing is a hit.
        kept: The detections above the thresholds, by the key of their image.
        pairs: The matches of those. Leftover boxes may pair across classes.
    """

    def __init__(
        self,
        images: Sequence[Mapping[str, Any]],
        category_ids: Sequence[int],
        floor: float,
        fixed: FixedThresholds | None = None,
        overlaps: Overlaps = box_overlaps,
    ) -> None:
        self._labels = {category: label for label, category in enumerate(category_ids)}
        self._floor, self._fixed, self._overlaps = floor, fixed, overlaps
        self._tuned = OperatingPoint(images, category_ids, floor, None, overlaps) if fixed else self
        self.thresholds = _by_data_class(fixed, len(category_ids)) if fixed else self._best(images)
        limits = score_limits(self.thresholds or Thresholds(floor), len(category_ids))
        self.kept: dict[str, Entries] = {
            image["key"]: image["kept"]
            if fixed
            else [each for each in image["found"] if each["score"] > limits[self.label_of(each)]]
            for image in images
        }
        self.pairs = [
            pair for image in images for pair in _pairs(image, self.kept[image["key"]], overlaps)
        ]

    @property
    def confusion(self) -> ConfusionMatrix:
        """The objects by true and by predicted class, with the background last in both."""
        confusion = ConfusionMatrix(len(self._labels) + 1)
        confusion.add([(self.label_of(p.truth), self.label_of(p.detection), 1) for p in self.pairs])
        return confusion

    def label_of(self, entry: Mapping[str, Any] | None) -> int:
        """Returns an object's class as a row of `confusion`. None is the background."""
        return len(self._labels) if entry is None else self._labels[entry["category_id"]]

    def count(self, pairs: Sequence[Pair]) -> np.ndarray:
        """Returns each class's hits, true objects and detections among `pairs`, `[3, classes]`."""
        classes = [(self.label_of(pair.truth), self.label_of(pair.detection)) for pair in pairs]
        true, predicted = np.array(classes, int).reshape(-1, 2).T
        sides = true[true == predicted], true, predicted
        return np.array([np.bincount(side, minlength=len(self._labels) + 1)[:-1] for side in sides])

    def scores(self, class_names: Sequence[str]) -> Scores:
        """Returns precision, recall and F1. Beside fixed thresholds, it names the best ones too."""
        hits, true, predicted = self.count(self.pairs)
        own = self.thresholds.per_class if self.thresholds else ()
        columns = {
            "threshold": own or [None] * len(hits),
            "precision": map(_share, hits, predicted),
            "recall": map(_share, hits, true),
        }
        scores = {
            "threshold": self.thresholds.overall if self.thresholds else None,
            "threshold_source": self._source,
            "precision": _share(hits.sum(), predicted.sum()) or 0.0,
            "recall": _share(hits.sum(), true.sum()) or 0.0,
            "f1": _share(2 * hits.sum(), predicted.sum() + true.sum()) or 0.0,
            "count_error": self._count_error(),
            **{
                f"{k}_per_class": dict(zip(class_names, v, strict=True)) for k, v in columns.items()
            },
            "per_class_columns": list(columns),
            "note": self._note(),
        }
        if self._fixed:
            best = self._tuned.scores(class_names)
            scores["best_f1"] = best["f1"]
            scores |= {f"best_f1_{key}": best[key] for key in ("threshold", "threshold_per_class")}
        return scores

    def _count_error(self) -> float:
        """Returns the gap between true and predicted counts, summed over classes, per image."""
        gaps = collections.Counter[tuple[str, int]]()
        for pair in self.pairs:
            for entry, sign in (pair.truth, 1), (pair.detection, -1):
                if entry is not None:
                    gaps[pair.key, self.label_of(entry)] += sign
        return sum(map(abs, gaps.values())) / max(len(self.kept), 1)

    @property
    def _source(self) -> str:
        return self._fixed.source if self._fixed else "chosen" if self.thresholds else "default"

    def _note(self) -> str:
        overall = self.thresholds.overall if self.thresholds else self._floor
        which = _WHICH_THRESHOLDS[self._source].format(overall)
        note = f"Precision, recall and F1 use an IoU of 0.5, and the boxes scoring above {which}."
        if self._source == "stored" and self.thresholds == self._tuned.thresholds:
            note += " They are also the best ones for these images, which flatters the model."
        matched = [n for n in (self._fixed and self._fixed.labels) or () if n >= 0]
        if self._source == "stored" and len(set(matched)) < len(matched):
            note += (
                " Where several of the model's classes count as one, each keeps its threshold, and"
                " the table shows the lowest."
            )
        return note

    def _best(self, images: Sequence[Mapping[str, Any]]) -> Thresholds | None:
        rows = [
            (self.label_of(entry), entry["score"], match >= 0)
            for image in images
            for entry, match in zip(
                image["found"],
                match_boxes(image["truth"], image["found"], self._overlaps).tolist(),
                strict=True,
            )
            if match != IGNORED
        ]
        labels, scores, hits = np.reshape(rows, (-1, 3)).T
        true = [self.label_of(e) for image in images for e in image["truth"] if not e["iscrowd"]]
        if (overall := best_threshold(scores, hits, len(true), self._floor)) is None:
            return None
        per_class = [
            best_threshold(scores[labels == label], hits[labels == label], num_objects, self._floor)
            if num_objects >= MIN_OBJECTS
            else None
            for label, num_objects in enumerate(np.bincount(true, minlength=len(self._labels)))
        ]
        return Thresholds(overall, per_class)


def score_limits(thresholds: Thresholds, count: int) -> list[float]:
    """Returns the threshold of each of `count` classes in float32, as `predict` compares them."""
    return np.array(thresholds.of_classes(count), np.float32).tolist()


def _by_data_class(fixed: FixedThresholds, count: int) -> Thresholds:
    """Lists the thresholds by the data's classes. One that stands for several gets the lowest."""
    overall, own = fixed.thresholds.overall, collections.defaultdict(list)
    labels = range(count) if fixed.labels is None else fixed.labels
    for label, threshold in zip(labels, fixed.thresholds.per_class, strict=False):
        own[label].append(threshold)
    lowest = functools.partial(min, key=lambda each: overall if each is None else each)
    return Thresholds(overall, [lowest(own[label] or [None]) for label in range(count)])


def _pairs(image: Mapping[str, Any], detections: Entries, overlaps: Overlaps) -> Iterator[Pair]:
    key, alarms = image["key"], []
    missed = {index: entry for index, entry in enumerate(image["truth"]) if not entry["iscrowd"]}
    matches = match_boxes(image["truth"], detections, overlaps).tolist()
    for entry, match in zip(detections, matches, strict=True):
        if match >= 0:
            yield Pair(key, missed.pop(match), entry)
        elif match == FALSE_ALARM:
            alarms.append(entry)
    yield from _leftovers(key, list(missed.values()), alarms, overlaps)


def _leftovers(key: str, missed: Entries, alarms: Entries, overlaps: Overlaps) -> Iterator[Pair]:
    matches = match_boxes(missed, alarms, overlaps, by_class=False).tolist()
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
