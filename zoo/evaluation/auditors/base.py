"""What a task supplies for `zoo audit`."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from PIL import Image

from zoo.data import Dataset, Record
from zoo.evaluation.protocol import Arrays

Prediction = Callable[[], Arrays]
"""Reads what the task's `Labeller` has made of one image, in the data's classes."""


class Suspicion(NamedTuple):
    """A likely error in one image's labels.

    Attributes:
        score: From 0 to 1, higher for a likelier error.
        reason: A plain sentence.
        place: Whatever the auditor needs to draw it.
    """

    score: float
    reason: str
    place: Any = None


class Auditor(abc.ABC):
    """Compares labels with the predictions of a model that has not been trained on them."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.names = dataset, dataset.class_names

    @abc.abstractmethod
    def suspicions(
        self, records: Sequence[Record], predictions: Sequence[Prediction]
    ) -> list[list[Suspicion]]:
        """Lists each image's. It gets all of one model's images, to learn how far to trust it."""

    @abc.abstractmethod
    def draw(
        self, record: Record, prediction: Arrays, suspicions: Sequence[Suspicion]
    ) -> Image.Image:
        """Draws the image large, with its labels and the prediction."""
