"""Mean IoU, pixel accuracy and cross-entropy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo.data import Record
from zoo.evaluation.metrics.confusion import ConfusionMatrix
from zoo.evaluation.protocol import Arrays, Evaluator, Scores
from zoo.losses import PixelCrossEntropy
from zoo.models import Segmenter
from zoo.models.segmentation.segmenter import OWN_FLIP, OWN_SCALES
from zoo.ops.indexing import argmax
from zoo.reporting.drawing.overlays import LONGEST_PICTURE_SIDE, overlay, with_legend

_LOGITS_AT_ONCE = 2**23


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
    ) -> None:
        self._model = model
        self._ignore_label = ignore_label
        self._views: dict[str, Any] = {"scales": scales, "flip": flip}
        self.reset()

    def measure(self, sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Returns the predicted "labels", `[H, W]`, and the summed "loss" of one sample."""
        logits_of = self._logits_by_rows(sample["image"][None])
        height, width = tf.unstack(tf.shape(sample["mask"]))
        rows = tf.maximum(_LOGITS_AT_ONCE // (width * self._model.num_classes), 1)

        def add_band(
            first: tf.Tensor, labels: tf.TensorArray, loss: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            end = tf.minimum(first + rows, height)
            logits, truth = logits_of(first, end), sample["mask"][None, first:end]
            band_loss = PixelCrossEntropy(self._ignore_label).term(truth, logits).total
            labels = labels.write(first // rows, argmax(logits[0], -1))
            return end, labels, loss + tf.cast(band_loss, loss.dtype)

        bands = tf.TensorArray(
            tf.int32, -(-height // rows), infer_shape=False, element_shape=[None, None]
        )
        _, labels, loss = tf.while_loop(
            lambda first, *_: first < height,
            tf.autograph.experimental.do_not_convert(add_band),
            (0, bands, tf.zeros([], tf.float64)),
            parallel_iterations=1,
        )
        return {"labels": labels.concat(), "loss": loss}

    def reset(self) -> None:
        self._confusion = ConfusionMatrix(self._model.num_classes, self._ignore_label)
        self._loss = 0.0

    def update(self, record: Record, sample: Arrays, measured: Arrays) -> float | None:
        self._loss += float(measured["loss"])
        return self._confusion.update(sample["mask"], measured["labels"])

    def state(self) -> Any:
        return {"counts": self._confusion.counts.tolist(), "loss": self._loss}

    def merge(self, state: Any) -> None:
        self._confusion.counts += state["counts"]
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
        return {"confusion": self._confusion.counts.tolist()}

    def draw(self, record: Record, sample: Arrays, measured: Arrays) -> Image.Image:
        step = -(-max(sample["mask"].shape) // LONGEST_PICTURE_SIDE)
        image, truth, prediction = (
            array[::step, ::step] for array in (sample["image"], sample["mask"], measured["labels"])
        )
        panels = {
            "image": image,
            "truth": overlay(image, truth, self._ignore_label),
            "prediction": overlay(image, prediction),
        }
        shown = np.union1d(truth[truth != self._ignore_label], prediction).tolist()
        return with_legend(panels, shown, self._model.class_names)

    def _logits_by_rows(self, images: tf.Tensor) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
        if type(self._model).segment is Segmenter.segment:
            return self._model.logits_by_rows(images, **self._views)
        logits = self._model.segment(images, **self._views)["logits"]  # The model overrides it.
        return lambda first, end: logits[:, first:end]
