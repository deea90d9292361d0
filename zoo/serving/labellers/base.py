"""What a task supplies so that its models can teach, and can help with labels."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

from zoo.data import Dataset, Record
from zoo.serving.predictors.base import Predictor
from zoo.serving.results.base import Arrays

Prediction = Callable[[], Arrays]
"""Reads one image's prediction. Those of all images might not fit in memory."""


class Labeller(abc.ABC):
    """Predicts with the confidence of each label, and turns that into labels to train on.

    Attributes:
        predictor: Its predictions are in the model's own classes, so that any data can share them.
        has_background: Whether a class called background stands for all that the others do not.
    """

    predictor: Predictor
    has_background = False

    @abc.abstractmethod
    def in_classes(self, prediction: Arrays, labels: Sequence[int], dataset: Dataset) -> Arrays:
        """Converts a prediction to the data's classes. The other methods take the result.

        Args:
            labels: For each of the model's own classes, its id in the data, or -1.
        """

    @abc.abstractmethod
    def labelled(
        self, record: Record, prediction: Prediction, dataset: Dataset, needs: dict[str, Any]
    ) -> Record:
        """Gives a record without labels those that the model is sure of, as a reader would.

        Args:
            needs: The student's, from `Task.data_needs`.
        """

    def targets(
        self, record: Record, prediction: Prediction | None, dataset: Dataset, student: Any
    ) -> Record | None:
        """Adds what a model of the class `student` can learn beyond those. None drops the image.

        It is also called for people's labels, without a prediction, since all samples of a batch
        must have the same fields.
        """
        return record

    @abc.abstractmethod
    def uncertainty(self, prediction: Arrays) -> float:
        """Measures how much the model could learn from this image's labels, from 0 up."""

    def check(self, dataset: Dataset, needs: dict[str, Any]) -> None:
        """Refuses data whose labels the model cannot make."""
        return
