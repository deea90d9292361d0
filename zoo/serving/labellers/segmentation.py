"""A segmenter teaches by the class of each pixel that it is sure of."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.data import Dataset, Record
from zoo.data.records import Maps
from zoo.ops.backend import Tensors
from zoo.ops.indexing import argmax
from zoo.serving.labellers.base import Labeller, Prediction
from zoo.serving.predictors.segmentation import SegmentationPredictor
from zoo.serving.results.base import Arrays

SURE = 70  # Percent.
_DTYPES = {"labels": "int32", "percent": "int32"}


class ConfidencePredictor(SegmentationPredictor):
    """Also returns the probability of each pixel's label, in "percent", `[B, H, W]`."""

    def predict_batch(self, images: tf.Tensor) -> Tensors:
        def of_strip(logits: tf.Tensor, _: object) -> Tensors:
            probability = tf.exp(tf.reduce_max(tf.nn.log_softmax(logits), axis=-1))
            return {"labels": argmax(logits, -1), "percent": tf.cast(100 * probability, tf.int32)}

        def of_batch(batch: Tensors) -> Tensors:
            return self.model.map_logits(
                of_strip, batch["image"], _DTYPES, self._scales, self._flip
            )

        if self.tiling is None:
            return of_batch({"image": images})
        return self.tiling.map_pixels(of_batch, {"image": images}, _DTYPES)


class SegmentationLabeller(Labeller):
    """A prediction has "labels" and their "percent", both `[H, W]`."""

    has_background = True

    def __init__(self, predictor: ConfidencePredictor) -> None:
        self.predictor = predictor

    def in_classes(self, prediction: Arrays, labels: Sequence[int], dataset: Dataset) -> Arrays:
        """Ignores the pixels of any class that the data lacks."""
        ids = np.array([dataset.ignore_label if label < 0 else label for label in labels], np.int32)
        return prediction | {"labels": ids[prediction["labels"]]}

    def labelled(
        self, record: Record, prediction: Prediction, dataset: Dataset, needs: dict[str, Any]
    ) -> Record:
        def read() -> list[np.ndarray]:
            found = prediction()
            return [np.where(found["percent"] >= SURE, found["labels"], dataset.ignore_label)]

        source = f"The model-labelled mask of {record.name}"
        return dataclasses.replace(record, maps=(Maps(source, ("mask",), read),))

    def uncertainty(self, prediction: Arrays) -> float:
        """Returns the share of the pixels that it expects to have wrong."""
        return float(1 - prediction["percent"].mean() / 100)
