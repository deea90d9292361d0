"""Finds missing, wrongly classed, loose and doubled boxes, and masks that disagree."""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import hotcoco
import numpy as np
from PIL import Image
from scipy.special import logit

from zoo.data import Record, rle
from zoo.data.instances import Instance, to_instances
from zoo.data.views import size_of_record
from zoo.evaluation.auditors import rates
from zoo.evaluation.auditors.base import Auditor, Prediction, Suspicion
from zoo.evaluation.protocol import Arrays
from zoo.reporting.drawing.detections import draw_disputed
from zoo.reporting.drawing.resizing import fitted

_NEAR, _SAME = 0.2, 0.5  # The IoUs from which two boxes may be, and are, of one object.
_TIGHT = 0.75  # A box or a mask that overlaps so much is never called loose.
_DOUBLED = 0.55, 0.85  # The IoUs between which two labels come to be taken for one object's.
_SIDE = 900

_REASONS = {
    "missing": "Missing box? The model finds {found} at {place}, where nothing is labelled.",
    "class": "Wrong class? The box at {place} is labelled {labelled}, and looks like {found}.",
    "loose": "Loose box? The {labelled} at {place} overlaps the model's box by only {overlap:.0%}.",
    "mask": "Wrong mask? The {labelled} at {place} overlaps the model's by only {overlap:.0%}.",
    "doubled": "Doubled box? The {labelled} at {place} overlaps another label by {overlap:.0%}.",
    "extra": "Extra box? The model finds nothing like the {labelled} at {place}.",
}


class _Case(NamedTuple):
    """One comparison in one image. Those that agree show how far to trust the others.

    Attributes:
        disagrees: Whether it would be an error of its kind, if the model were right.
        features: What the model's reliability depends on.
    """

    image: int
    labels: list[Instance]
    found: Instance | None
    disagrees: bool
    features: Sequence[float] = ()
    overlap: float = 0


class DetectionAuditor(Auditor):
    """Scores each disagreement by how rare it is, for a box of that score and size."""

    def suspicions(
        self, records: Sequence[Record], predictions: Sequence[Prediction]
    ) -> list[list[Suspicion]]:
        by_kind: dict[str, list[_Case]] = collections.defaultdict(list)
        for image, (record, read) in enumerate(zip(records, predictions, strict=True)):
            found = to_instances(read(), size_of_record(record))
            for kind, case in _cases(image, *_labels(record), found):
                by_kind[kind].append(case)
        suspicions: list[list[Suspicion]] = [[] for _ in records]
        for kind, cases in by_kind.items():
            for case, score in zip(cases, _scores(kind, cases).tolist(), strict=True):
                if case.disagrees:
                    suspicions[case.image].append(Suspicion(score, self._reason(kind, case), case))
        return suspicions

    def draw(
        self, record: Record, prediction: Arrays, suspicions: Sequence[Suspicion]
    ) -> Image.Image:
        image, cases = record.read_image(), [each.place for each in suspicions]
        labelled = [label for case in cases for label in case.labels]
        found = [case.found for case in cases if case.found]
        objects = _labels(record)[0], labelled, found
        return Image.fromarray(
            draw_disputed(fitted(image, _SIDE), *objects, self.names, image.shape)
        )

    def _reason(self, kind: str, case: _Case) -> str:
        subject = case.labels[0] if case.labels else case.found
        assert subject is not None
        return _REASONS[kind].format(
            place="x={:.0f}, y={:.0f}".format(*(subject.box[:2] + subject.box[2:]) / 2),
            labelled=self.names[subject.label],
            found=case.found and self.names[case.found.label],
            overlap=case.overlap,
        )


def _scores(kind: str, cases: Sequence[_Case]) -> np.ndarray:
    overlaps, features = np.array([c.overlap for c in cases]), np.array([c.features for c in cases])
    if kind == "doubled":
        return np.interp(overlaps, _DOUBLED, [0, 1])
    if kind in ("loose", "mask"):
        return rates.suspicion(rates.rate_of_worse(overlaps, features))
    return rates.suspicion(rates.rate_of(np.array([c.disagrees for c in cases]), features))


def _cases(
    image: int, labels: list[Instance], crowds: list[Instance], found: list[Instance]
) -> Iterator[tuple[str, _Case]]:
    """Yields the comparisons of one image by kind. `found` must fall in confidence."""
    overlaps, in_crowds = _overlaps(found, labels), _overlaps(found, crowds, of_first=True)
    for detection, row, crowded in zip(found, overlaps, in_crowds, strict=True):
        if not (crowded >= _SAME).any():
            features = _odds(detection), _size(detection)
            yield "missing", _Case(image, [], detection, row.max(initial=0) < _NEAR, features)

    scores = np.array([detection.score for detection in found])
    for label, column in zip(labels, overlaps.T, strict=True):
        size = _size(label)
        yield "extra", _Case(image, [label], None, column.max(initial=0) < _NEAR, [size])
        # A detection that fits a neighbour better says nothing of this label.
        is_own = (column >= _NEAR) & (column >= overlaps.max(axis=1))
        if not is_own.any():
            continue
        best = int(np.argmax(is_own * scores * column**0.5))
        detection, overlap = found[best], column[best]
        features, is_same = (_odds(detection), size), detection.label == label.label
        if overlap >= _SAME:
            yield "class", _Case(image, [label], detection, not is_same, features)
        if is_same:
            yield "loose", _Case(image, [label], detection, overlap < _TIGHT, features, overlap)
        if overlap >= _SAME and label.mask and detection.mask:
            overlap = rle.iou(label.mask, detection.mask)
            yield "mask", _Case(image, [label], detection, overlap < _TIGHT, features, overlap)

    among_labels = np.triu(_overlaps(labels, labels), 1)
    for first, second in np.argwhere(among_labels > _DOUBLED[0]):
        pair, overlap = [labels[first], labels[second]], among_labels[first, second]
        if pair[0].mask and pair[1].mask:  # Two objects that cross may have much the same box.
            overlap = rle.iou(pair[0].mask, pair[1].mask)
        yield "doubled", _Case(image, pair, None, overlap > _DOUBLED[0], overlap=overlap)


def _labels(record: Record) -> tuple[list[Instance], list[Instance]]:
    """Returns an image's objects, and its crowds."""
    objects, size = record.objects, size_of_record(record)
    assert objects is not None
    masks = objects.masks_at(size) if objects.masks else [None] * len(objects.boxes)
    both: tuple[list[Instance], list[Instance]] = [], []
    for n in np.flatnonzero(objects.is_valid_box(size)).tolist():
        label = Instance(objects.boxes[n], int(objects.classes[n]), None, masks[n])
        both[int(objects.is_crowd[n])].append(label)
    return both


def _overlaps(first: list[Instance], second: list[Instance], of_first: bool = False) -> np.ndarray:
    """Returns the boxes' IoUs, `[N, M]`, or the shares `of_first` that lie in the second."""
    if not (first and second):
        return np.zeros((len(first), len(second)))
    boxes = [np.array([each.bbox for each in side]) for side in (first, second)]
    return np.asarray(hotcoco.mask.iou(boxes[0], boxes[1], [of_first] * len(second)))


def _odds(detection: Instance) -> float:
    return float(logit(np.clip(detection.score or 0, 1e-4, 1 - 1e-4)))


def _size(instance: Instance) -> float:
    return math.log(max(math.prod(instance.bbox[2:]), 1)) / 2
