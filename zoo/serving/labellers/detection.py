"""A detector teaches by its boxes, each with a confidence."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.data import Dataset, Entry, Objects, Record, rle
from zoo.data.objects import box_corners
from zoo.data.views import size_of_record
from zoo.errors import UserError
from zoo.ops.detection import boxes as box_ops
from zoo.serving.labellers.base import Labeller, Prediction
from zoo.serving.predictors.detection import DetectionPredictor
from zoo.serving.results.base import Arrays, trimmed

SURE, _LIKELY = 0.5, 0.25  # Confidences. Below the second, a box is background.
# A model that was never scored has only the low threshold that AP needs.
_LOWEST_THRESHOLD, _USUAL_THRESHOLD = 0.1, 0.3
_SAME_OBJECT = 0.7  # The IoU from which boxes of two classes are rivals for one object.


class DetectionLabeller(Labeller):
    """A prediction has "boxes", `[N, 4]`; "classes", "scores" and "confidences", `[N]`; and masks.

    Detectors' scores are not comparable. So a confidence is a score on a scale that has the
    model's own threshold for that class at 0.5, and twice that at 1.
    """

    def __init__(self, predictor: DetectionPredictor) -> None:
        self._thresholds = predictor.limits
        if not predictor.model.thresholds and self._thresholds.max() < _LOWEST_THRESHOLD:
            self._thresholds = np.full_like(self._thresholds, _USUAL_THRESHOLD)
        self.predictor = predictor.at_threshold(float(self._thresholds.min()) * 0.1 / SURE)

    def in_classes(self, prediction: Arrays, labels: Sequence[int], dataset: Dataset) -> Arrays:
        found = trimmed(prediction)
        scores, middle = found["scores"], self._thresholds[found["classes"]].clip(1e-4, 0.999)
        reach = np.where(scores < middle, middle, np.minimum(middle, 1 - middle))
        found["confidences"] = np.minimum(SURE * (1 + (scores - middle) / reach), 1)
        found["classes"] = np.array(labels, np.int32)[found["classes"]]
        found = _selected(found, found["classes"] >= 0)
        return _selected(found, np.argsort(-found["confidences"], kind="stable"))

    def labelled(
        self, record: Record, prediction: Prediction, dataset: Dataset, needs: dict[str, Any]
    ) -> Record:
        found = _likely(prediction)
        sure = _selected(found, found["confidences"] >= SURE)
        objects = _objects(record, sure, prediction if needs["instance_masks"] else None)
        return dataclasses.replace(record, objects=objects)

    def targets(
        self, record: Record, prediction: Prediction | None, dataset: Dataset, student: Any
    ) -> Record:
        """Has a student learn each box as far as the teacher is sure of it.

        One that takes no soft targets is not shown the unsure boxes at all. It would otherwise
        learn them as background.
        """
        assert record.objects is not None
        objects, found = record.objects, _likely(prediction) if prediction else None
        changes: dict[str, Any] = {}
        if student.takes_soft_targets:
            confidences = found["confidences"] if found else np.ones(len(objects.boxes), np.float32)
            if found:
                objects = _objects(record, found, prediction if objects.masks else None)
            changes["fields"] = {**objects.fields, "confidences": confidences}
        elif found:
            changes["hidden"] = box_corners(found["boxes"][len(objects.boxes) :])
        return dataclasses.replace(record, objects=dataclasses.replace(objects, **changes))

    def uncertainty(self, prediction: Arrays) -> float:
        """Grows with the number of unsure boxes, but slowly, since a crowd's are much alike."""
        confidences = prediction["confidences"][prediction["confidences"] >= _LIKELY]
        return float(np.sum(confidences * (1 - confidences)) ** 0.5)

    def check(self, dataset: Dataset, needs: dict[str, Any]) -> None:
        if needs["instance_masks"] and not self.predictor.model.predicts_instance_masks:
            raise UserError(
                "The student learns masks, and the teacher finds only boxes. Choose another "
                "--model_name, or a teacher with masks."
            )


def _selected(prediction: Arrays, which: Any) -> Arrays:
    return {key: each[which] for key, each in prediction.items()}


def _likely(prediction: Prediction) -> Arrays:
    """Drops the boxes that count as background, and all but the likeliest class of an object."""
    found = prediction()
    found = _selected(found, found["confidences"] >= _LIKELY)
    overlaps = np.asarray(box_ops.iou(found["boxes"], found["boxes"]))
    return _selected(found, ~np.triu(overlaps >= _SAME_OBJECT, 1).any(axis=0))


def _objects(record: Record, found: Arrays, with_masks: Prediction | None) -> Objects:
    """Makes objects of the first likely boxes. Their masks are read later, from `with_masks`."""
    size = size_of_record(record)
    rows = zip(found["boxes"].tolist(), found["classes"].tolist(), strict=True)
    entries = [Entry(f"box {n}", box, label) for n, (box, label) in enumerate(rows, 1)]
    masks = functools.partial(_masks, with_masks, len(entries), size) if with_masks else None
    return Objects.of(f"The model-labelled boxes of {record.name}", entries, size, masks)


def _masks(prediction: Prediction, count: int, size: tuple[int, int]) -> list[rle.Rle]:
    found = _likely(prediction)
    pairs = zip(found["instance_masks"][:count], found["boxes"], strict=False)
    return [rle.paste(mask, box, size) for mask, box in pairs]
