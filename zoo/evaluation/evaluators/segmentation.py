"""Mean IoU, pixel accuracy and cross-entropy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo.data import Record
from zoo.evaluation.metrics.confusion import ConfusionMatrix
from zoo.evaluation.protocol import Arrays, Evaluator, Scores
from zoo.models import Segmenter
from zoo.models.segmentation.segmenter import OWN_FLIP, OWN_SCALES
from zoo.ops.backend import Tensors
from zoo.ops.image.strips import Strip
from zoo.ops.image.tiles import Tiling
from zoo.ops.indexing import argmax
from zoo.reporting.drawing.overlays import LONGEST_PICTURE_SIDE, overlay, with_legend

_DTYPES = {"labels": "int32", "loss": "float64"}


class SegmentationEvaluator(Evaluator):
    """Scores a `Segmenter`. `scales` and `flip` are as in its `segment`."""

    main_score = "mean_iou"
    directions: Mapping[str, str] = dict.fromkeys(["mean_iou", "pixel_accuracy"], "max")
    headlines: Sequence[str] = ("mean_iou", "pixel_accuracy", "loss")
    worst_shown = 12
    image_score = "mean IoU"

    def __init__(
        self,
        model: Segmenter,
        ignore_label: int = 255,
        scales: Sequence[float] = OWN_SCALES,
        flip: bool = OWN_FLIP,
        tiling: Tiling | None = None,
    ) -> None:
        self._model, self._tiling = model, tiling
        self._ignore_label = ignore_label
        self._views: dict[str, Any] = {"scales": scales, "flip": flip}
        self.reset()

    def measure(self, sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Returns the predicted "labels", `[H, W]`, and the summed "loss" of one sample."""
        batch = {"image": sample["image"][None], "mask": tf.cast(sample["mask"], tf.int32)[None]}
        if self._tiling is None:
            measured = self._measure_pixels(batch, by_column=True)
        else:
            measured = self._tiling.map_pixels(self._measure_pixels, batch, _DTYPES)
        return {"labels": measured["labels"][0], "loss": tf.reduce_sum(measured["loss"])}

    def _measure_pixels(self, batch: Tensors, by_column: bool = False) -> Tensors:
        """Returns each pixel's label and loss, `[1, H, W]`. `by_column` sums losses to `[1, W]`."""

        def measure_strip(logits: tf.Tensor, strip: Strip) -> Tensors:
            truth = strip.crop(batch["mask"])
            is_valid = truth != self._ignore_label
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
                tf.where(is_valid, truth, 0), logits
            )
            losses = tf.where(is_valid, tf.cast(losses, tf.float64), 0)
            loss = tf.reduce_sum(losses, axis=1) if by_column else losses
            return {"labels": argmax(logits, -1), "loss": loss}

        return self._model.map_logits(measure_strip, batch["image"], _DTYPES, **self._views)

    def reset(self) -> None:
        self._confusion = ConfusionMatrix(self._model.num_classes, self._ignore_label)
        self._loss = 0.0

    def update(self, record: Record, sample: Arrays, measured: Arrays) -> float | None:
        self._loss += float(measured["loss"])
        return self._confusion.update(sample["mask"], measured["labels"])

    def state(self) -> Any:
        return {"cells": self._confusion.cells(), "loss": self._loss}

    def merge(self, state: Any) -> None:
        self._confusion.add(state["cells"])
        self._loss += state["loss"]

    def result(self) -> Scores:
        names, ious = self._model.class_names, self._confusion.iou()
        scored = [iou for iou in ious if iou is not None]
        return {
            "mean_iou": sum(scored) / max(len(scored), 1),
            "pixel_accuracy": self._confusion.accuracy(),
            "loss": self._loss / max(int(self._confusion.counts.sum()), 1),
            "per_class": dict(zip(names, ious, strict=True)),
            "never_predicted": [names[label] for label in self._confusion.never_predicted()],
        }

    def details(self) -> dict[str, Any]:
        return self._confusion.details()

    def draw(self, record: Record, sample: Arrays, measured: Arrays) -> Image.Image:
        step = -(-max(sample["mask"].shape) // LONGEST_PICTURE_SIDE)
        image, truth, prediction = (
            array[::step, ::step] for array in (sample["image"], sample["mask"], measured["labels"])
        )
        panels = {
            "image": image,
            record.labels_title: overlay(image, truth, self._ignore_label),
            "prediction": overlay(image, prediction),
        }
        shown = np.union1d(truth[truth != self._ignore_label], prediction).tolist()
        return with_legend(panels, shown, self._model.class_names)
