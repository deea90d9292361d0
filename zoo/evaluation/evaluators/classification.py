"""Accuracy, and each class's precision and recall."""

import base64
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo.data import Record
from zoo.errors import first_few
from zoo.evaluation.metrics.confusion import ConfusionMatrix
from zoo.evaluation.metrics.quality import mean_of_known
from zoo.evaluation.protocol import Arrays, Evaluator, Scores
from zoo.models import Classifier
from zoo.reporting.drawing.labels import captioned

_TINY = 1e-7
_NAMED = 10
_CLASSES_AT_ONCE = 256
_STORED = np.dtype("<f4")


class ClassificationEvaluator(Evaluator):
    """Scores a `Classifier`.

    With several labels an image, the main score is the mean over classes of average precision, and
    "accuracy" is the share of images whose labels are all right.
    """

    directions = dict.fromkeys(
        ["accuracy", "top5_accuracy", "mean_ap", "precision", "recall", "f1"], "max"
    )
    image_score = "probability of the truth"
    worst_shown = 16

    def __init__(self, model: Classifier) -> None:
        self._model = model
        first = ("mean_ap", "f1") if model.multi_label else ("accuracy", "top5_accuracy")
        self.headlines = (*first, "loss")
        self.main_score = self.headlines[0]
        self.reset()

    def measure(self, sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Classifies the sample's "image", `[H, W, 3]`."""
        return {k: v[0] for k, v in self._model.classify(sample["image"][None]).items()}

    def reset(self) -> None:
        count = self._model.num_classes
        self._sums = {
            "by_class": np.zeros((3, count), np.int64),  # Hits, true and predicted images.
            "totals": np.zeros(4),  # Images, right ones, those right within five, and loss.
        }
        self._cells: list[list[int]] = []  # Of the confusion matrix, with one label an image.
        # With several, an exact AP needs every image's probabilities, as float32, and its labels.
        self._probabilities: list[bytes] = []
        self._labels: list[list[int]] = []

    def update(self, record: Record, sample: Arrays, measured: Arrays) -> float | None:
        probabilities = measured["probabilities"].astype(np.float64)
        is_true = np.isin(np.arange(len(probabilities)), record.image_labels)
        is_predicted = np.isin(np.arange(len(probabilities)), self._predicted(measured))
        if self._model.multi_label:
            of_truth = np.where(is_true, probabilities, 1 - probabilities)
            self._probabilities.append(probabilities.astype(_STORED).tobytes())
            self._labels.append(np.flatnonzero(is_true).tolist())
        else:
            of_truth = probabilities[is_true]
            self._cells.append([int(is_true.argmax()), int(is_predicted.argmax()), 1])
        is_in_top5 = is_true[np.argsort(-probabilities, kind="stable")[:5]].any()
        loss = -np.log(np.maximum(of_truth, _TINY)).mean()
        self._sums["by_class"] += np.array([is_true & is_predicted, is_true, is_predicted])
        self._sums["totals"] += np.array([1, (is_true == is_predicted).all(), is_in_top5, loss])
        return float(of_truth.min())

    def state(self) -> Any:
        return {
            "sums": {name: sums.tolist() for name, sums in self._sums.items()},
            "cells": self._cells,
            "probabilities": [base64.b64encode(row).decode() for row in self._probabilities],
            "labels": self._labels,
        }

    def merge(self, state: Any) -> None:
        self._cells += state["cells"]
        self._probabilities += map(base64.b64decode, state["probabilities"])
        self._labels += state["labels"]
        for name, sums in state["sums"].items():
            self._sums[name] += sums

    def result(self) -> Scores:
        names, (hits, true, predicted) = self._model.class_names, self._sums["by_class"]
        images, *totals = self._sums["totals"].tolist()
        accuracy, top5, loss = (total / max(images, 1) for total in totals)
        occurs = true + predicted > 0
        by_class = {
            "precision": _ratios(hits, predicted, occurs),
            "recall": _ratios(hits, true, true > 0),
            "f1": _ratios(2 * hits, true + predicted, occurs),
        }
        first = {"accuracy": accuracy, "top5_accuracy": top5}
        if self._model.multi_label:
            by_class["ap"] = self._average_precisions()
            first = {"mean_ap": mean_of_known(by_class["ap"]) or 0.0, "accuracy": accuracy}
        tables = {key: dict(zip(names, row, strict=True)) for key, row in by_class.items()}
        return {
            **first,
            **{key: mean_of_known(by_class[key]) or 0.0 for key in ("precision", "recall", "f1")},
            "loss": loss,
            "per_class_score": "f1",
            "per_class": tables.pop("f1"),
            "per_class_columns": list(tables),
            **{f"{key}_per_class": table for key, table in tables.items()},
            "never_predicted": [
                names[label] for label in np.flatnonzero((true > 0) & (predicted == 0))
            ],
        }

    def details(self) -> dict[str, Any]:
        if self._model.multi_label:
            return {"unit": "images"}
        confusion = ConfusionMatrix(self._model.num_classes)
        confusion.add(self._cells)
        return {"unit": "images", **confusion.details()}

    def draw(self, record: Record, sample: Arrays, measured: Arrays) -> Image.Image:
        names, probabilities = self._model.class_names, measured["probabilities"]
        predicted = sorted(self._predicted(measured), key=lambda label: -probabilities[label])
        truth = first_few((names[label] for label in record.image_labels), _NAMED)
        guess = first_few((f"{names[n]} {probabilities[n]:.2f}" for n in predicted), _NAMED)
        lines = f"{record.labels_title}: {truth or 'none'}", f"predicted: {guess or 'none'}"
        return Image.fromarray(captioned(sample["image"], lines))

    def _predicted(self, measured: Arrays) -> np.ndarray:
        is_multi = self._model.multi_label
        return np.flatnonzero(measured["present"]) if is_multi else measured["classes"][:1]

    def _average_precisions(self) -> list[float | None]:
        """Returns each class's AP. It copies the probabilities of a few classes at a time."""
        rows = [np.frombuffer(row, _STORED) for row in self._probabilities]
        positives: list[list[int]] = [[] for _ in range(self._model.num_classes)]
        for image, labels in enumerate(self._labels):
            for label in labels:
                positives[label].append(image)
        precisions = []
        for first in range(0, len(positives), _CLASSES_AT_ONCE):
            some = slice(first, first + _CLASSES_AT_ONCE)
            by_class = np.transpose([row[some] for row in rows])
            for scores, images in zip(by_class, positives[some], strict=True):
                precisions.append(average_precision(scores, np.isin(np.arange(len(rows)), images)))
        return precisions


def average_precision(scores: np.ndarray, is_true: np.ndarray) -> float | None:
    """Returns a class's AP from the images' scores and truth, `[N]`, or None without positives."""
    if not (of_true := np.sort(scores[is_true > 0])).size:
        return None
    hits, predicted = (len(s) - np.searchsorted(s, of_true) for s in (of_true, np.sort(scores)))
    return float(np.mean(hits / predicted))


def _ratios(parts: np.ndarray, wholes: np.ndarray, is_known: np.ndarray) -> list[float | None]:
    shares = (parts / np.maximum(wholes, 1)).tolist()
    return [share if known else None for share, known in zip(shares, is_known, strict=True)]
