"""A classifier teaches by its probabilities."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.data import Dataset, Record
from zoo.errors import UserError
from zoo.serving.labellers.base import Labeller, Prediction
from zoo.serving.predictors.classification import ClassificationPredictor
from zoo.serving.results.base import Arrays

_SURE_ODDS = 2  # Of the likeliest class against the next. Odds suit any number of classes.


class ClassificationLabeller(Labeller):
    """A prediction has "probabilities", `[classes]`."""

    def __init__(self, predictor: ClassificationPredictor) -> None:
        self.predictor = predictor
        self._threshold = predictor.threshold  # None with one label an image.

    def in_classes(self, prediction: Arrays, labels: Sequence[int], dataset: Dataset) -> Arrays:
        own, ids = prediction["probabilities"].astype(float), np.array(labels)
        probabilities, is_several = np.zeros(dataset.num_classes), self._threshold is not None
        (np.maximum if is_several else np.add).at(probabilities, ids[ids >= 0], own[ids >= 0])
        total = 1 if is_several else max(probabilities.sum(), 1e-30)
        return {"probabilities": (probabilities / total).astype(np.float32)}

    def labelled(
        self, record: Record, prediction: Prediction, dataset: Dataset, needs: dict[str, Any]
    ) -> Record:
        probabilities = prediction()["probabilities"]
        if self._threshold is None:
            return dataclasses.replace(record, label=int(probabilities.argmax()))
        present = np.flatnonzero(probabilities > self._threshold).tolist()
        return dataclasses.replace(record, labels=tuple(present))

    def targets(
        self, record: Record, prediction: Prediction | None, dataset: Dataset, student: Any
    ) -> Record | None:
        if prediction is None:
            probabilities = np.isin(np.arange(dataset.num_classes), record.image_labels)
        else:
            probabilities = prediction()["probabilities"]
            if self._threshold is None and self.uncertainty(prediction()) > 1 / _SURE_ODDS:
                return None
        return dataclasses.replace(record, fields={"probabilities": probabilities})

    def uncertainty(self, prediction: Arrays) -> float:
        """Returns the odds of the likeliest alternative to the model's answer, from 0 to 1."""
        probabilities = prediction["probabilities"]
        if self._threshold is None:
            second, first = np.sort(probabilities)[-2:]
            return float(second / max(first, 1e-30))
        doubt = np.minimum(probabilities, 1 - probabilities).max()
        return float(doubt / (1 - doubt))

    def check(self, dataset: Dataset, needs: dict[str, Any]) -> None:
        if dataset.train and dataset.multi_label != (self._threshold is not None):
            kinds = "one class", "several classes"
            raise UserError(
                f"The data gives an image {kinds[dataset.multi_label]}, and the model gives it "
                f"{kinds[not dataset.multi_label]}. Use a model that was trained on such labels."
            )
