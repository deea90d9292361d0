"""Finds missing, wrongly classed, loose and doubled boxes, and masks that disagree."""

import collections
import functools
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
from zoo.evaluation.auditors.base import Auditor, Prediction, Suspicion
from zoo.evaluation.auditors.rates import rate_of
from zoo.evaluation.protocol import Arrays
from zoo.reporting.drawing.detections import draw_disputed
from zoo.reporting.drawing.resizing import fitted

_NEAR, _SAME, _TIGHT = 0.2, 0.5, 0.65  # IoUs: perhaps one object, one object, and not loose.
_MISSING, _PART = 0.35, 0.7  # Under this IoU, and this share inside a label, a box has none.
_DOUBLED = 0.55, 0.85  # The IoUs between which two labels come to be taken for one object's.
_MIN_CONFIDENCE = 0.25
_SIDE = 900


class _Kind(NamedTuple):
    """A kind of error: how common it is assumed to be, and its `reason`."""

    errors: float
    reason: str


_LOOSE = "Loose box? The {labelled} at {place} overlaps the model's box by only {overlap:.0%}."
_KINDS = {
    "missing": _Kind(0.05, "Missing box? The model finds an unlabelled {found} at {place}."),
    "class": _Kind(0.05, "Wrong class? The {labelled} at {place} looks like the class {found}."),
    "loose": _Kind(0.05, _LOOSE),
    "rather loose": _Kind(0.025, _LOOSE),
    "mask": _Kind(
        0.05, "Wrong mask? The {labelled} at {place} overlaps the model's by {overlap:.0%}."
    ),
    "extra": _Kind(0.005, "Extra box? The model finds nothing like the {labelled} at {place}."),
    "doubled": _Kind(
        0.05, "Doubled box? The {labelled} at {place} overlaps another by {overlap:.0%}."
    ),
}


class _Image(NamedTuple):
    """The objects of the image at `position`, with the `scores` of those `found`, `[N]`."""

    position: int
    labels: list[Instance]
    crowds: list[Instance]
    found: list[Instance]
    scores: np.ndarray


class _Case(NamedTuple):
    """One comparison in one image. Those that agree show how far to trust the others.

    Attributes:
        disagrees: Whether it would be an error of its kind, if the model were right.
        features: What the model's reliability depends on.
    """

    image: _Image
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
        for position, (record, read) in enumerate(zip(records, predictions, strict=True)):
            found = to_instances(prediction := read(), size_of_record(record))
            image = _Image(position, *_labels(record), found, prediction["scores"])
            detections = _of_detections(image, prediction["confidences"])
            for kind, case in (*detections, *_of_labels(image), *_of_pairs(image)):
                by_kind[kind].append(case)
        suspicions: list[list[Suspicion]] = [[] for _ in records]
        for kind, cases in by_kind.items():
            for case, score in zip(cases, _scores(kind, cases).tolist(), strict=True):
                if case.disagrees:
                    suspicions[case.image.position].append(
                        Suspicion(score, self._reason(kind, case), case)
                    )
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
        return _KINDS[kind].reason.format(
            place="x={:.0f}, y={:.0f}".format(*(subject.box[:2] + subject.box[2:]) / 2),
            labelled=self.names[subject.label],
            found=case.found and self.names[case.found.label],
            overlap=case.overlap,
        )


def _scores(kind: str, cases: Sequence[_Case]) -> np.ndarray:
    """Returns for each case the chance that, if it disagrees, the label is at fault."""
    if kind == "doubled":
        return np.interp([case.overlap for case in cases], _DOUBLED, [0, 1])
    counts = np.array([1 + len(case.image.labels) for case in cases])
    features = np.column_stack([[case.features for case in cases], np.log(counts)])
    if kind == "class":  # A model mixes up some classes all the time.
        features = np.column_stack([features, _confusability(cases)])
    rates = rate_of(np.array([case.disagrees for case in cases]), features)
    # Or crowded images would fill the list, since they give the model so many chances to err.
    errors = _KINDS[kind].errors / np.sqrt(counts)
    return errors / (errors + rates)


def _confusability(cases: Sequence[_Case]) -> list[float]:
    """Returns the log of how often the others disagree, of those found as the same class."""
    pairs = [(case.found.label, case.disagrees) for case in cases if case.found]
    totals = collections.Counter(label for label, _ in pairs)
    mixed = collections.Counter(label for label, disagrees in pairs if disagrees)
    return [math.log((mixed[label] - own + 1) / (totals[label] + 10)) for label, own in pairs]


def _of_detections(image: _Image, confidences: np.ndarray) -> Iterator[tuple[str, _Case]]:
    """Asks of each detection whether it has a label."""
    overlaps, inside, in_crowds = (
        _overlaps(image.found, others, of_first).max(axis=1, initial=0)
        for others, of_first in ((image.labels, False), (image.labels, True), (image.crowds, True))
    )
    is_unlabelled, scores = (overlaps < _MISSING) & (inside < _PART), image.scores
    for n in np.flatnonzero((in_crowds < _SAME) & (confidences >= _MIN_CONFIDENCE)).tolist():
        features = _odds(scores[n]), scores[n], scores[n] / scores.max(), _size(image.found[n])
        yield "missing", _Case(image, [], image.found[n], is_unlabelled[n], features)


def _of_labels(image: _Image) -> Iterator[tuple[str, _Case]]:
    """Compares each label with the detection that fits it best."""
    overlaps, scores = _overlaps(image.found, image.labels), image.scores
    classes = np.array([each.label for each in image.found])
    for label, column in zip(image.labels, overlaps.T, strict=True):
        case = functools.partial(_Case, image, [label])
        yield "extra", case(None, column.max(initial=0) < _NEAR, [_size(label)])
        # A detection that fits a neighbour better says nothing of this label.
        if not (is_own := (column >= _NEAR) & (column >= overlaps.max(axis=1))).any():
            continue
        best = int(np.argmax(is_own * scores * column**0.5))
        found, overlap = image.found[best], column[best]
        features, is_alike = [_size(label), _odds(scores[best])], classes == found.label
        if overlap >= _SAME:
            rival = _odds(max(scores[(column >= _SAME) & ~is_alike], default=0))
            context = (1 + scores[is_alike].sum() - scores[best]) / (1 + scores[~is_alike].sum())
            yield (
                "class",
                case(found, found.label != label.label, [*features, rival, math.log(context)]),
            )
        if found.label == label.label:  # Any likely box that fits clears the label.
            fit = column[is_alike & (scores > scores[best] / 2)].max()
            yield "loose", case(found, fit < _SAME, features, overlap)
            yield "rather loose", case(found, _SAME <= fit < _TIGHT, features, overlap)
        if overlap >= _SAME and label.mask and found.mask:
            overlap = rle.iou(label.mask, found.mask)
            yield "mask", case(found, overlap < _SAME, features, overlap)


def _of_pairs(image: _Image) -> Iterator[tuple[str, _Case]]:
    """Finds the labels that lie on top of each other."""
    overlaps = np.triu(_overlaps(image.labels, image.labels), 1)
    for first, second in np.argwhere(overlaps > _DOUBLED[0]).tolist():
        pair, overlap = [image.labels[first], image.labels[second]], overlaps[first, second]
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


def _odds(score: float) -> float:
    return float(logit(np.clip(score, 0.02, 0.99)))


def _size(instance: Instance) -> float:
    return math.log(max(math.prod(instance.bbox[2:]), 1)) / 2
