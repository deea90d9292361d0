"""Classifies images, and writes a row of `predictions.csv` for each."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf

from zoo import files
from zoo.config.tasks.base import BEST_F1, Threshold
from zoo.errors import UserError
from zoo.files import as_csv
from zoo.models import Classifier
from zoo.serving.predictors.base import ALL_FORMATS, IMAGES_IN_WORDS, ImagePredictor
from zoo.serving.predictors.flops import multiply_adds
from zoo.serving.results.base import Arrays, Input, Result
from zoo.serving.results.classification import ClassificationResult

_HEADING = ["file", "label", "score"]


class ClassificationPredictor(ImagePredictor):
    """The predictor of a `Classifier`."""

    suffixes: tuple[str, ...] = ()
    summary: str = "predictions.csv"
    formats = ALL_FORMATS
    has_scored_exports = True

    def __init__(self, model: Classifier) -> None:
        self.model = model
        self.threshold = model.selection.threshold if model.multi_label else None

    def predict_batch(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        return self._with_present(self.model.classify(images))

    def predict_images(self, images: Sequence[np.ndarray]) -> list[Arrays]:
        """Applies the threshold on the host, so that all thresholds share one trace."""
        return [self._with_present(each) for each in super().predict_images(images)]

    def at_threshold(self, threshold: Threshold) -> Self:
        if threshold is None or not self.model.multi_label:
            return super().at_threshold(threshold)
        if threshold == BEST_F1:
            raise UserError(f"{BEST_F1} is for detectors. Give a threshold from 0 to 1.")
        other = copy.copy(self)
        other._traced, other.threshold = self._traced, float(threshold)
        return other

    def _with_present(self, outputs: dict[str, Any]) -> dict[str, Any]:
        if self.threshold is None:
            return outputs
        return outputs | {"present": outputs["probabilities"] > self.threshold}

    def result(self, item: Input, prediction: Arrays) -> Result:
        return ClassificationResult(prediction, item, self.model.class_names)

    def write(self, name: str, paths: list[Path], image: np.ndarray, prediction: Arrays) -> None:
        names, scores = self.model.class_names, prediction["probabilities"].astype(float).round(5)
        if self.model.multi_label:
            present = sorted(np.flatnonzero(prediction["present"]), key=lambda each: -scores[each])
            cells = ["|".join(str(column[n]) for n in present) for column in (names, scores)]
        else:
            cells = [cell for n in prediction["classes"] for cell in (names[n], scores[n].item())]
        self.rows.append([name, cells, int(prediction["frame"]) if "frame" in prediction else None])

    def finish(self, output_dir: Path) -> None:
        rows = self.rows
        ranks = range(2, len(next(iter(rows))[1]) // 2 + 1)
        heading = [*_HEADING, *(f"{key}_{rank}" for rank in ranks for key in _HEADING[1:])]
        has_frames = any(frame is not None for *_, frame in rows)
        with files.writing_text(output_dir / self.summary) as file:
            file.write(as_csv([heading + ["frame"] * has_frames]))
            file.writelines(as_csv([[name, *row, *[n] * has_frames]]) for name, row, n in rows)

    def as_prediction(self, outputs: Arrays, sent: Sequence[int], size: Sequence[int]) -> Arrays:
        return {name: each[0] for name, each in outputs.items()}

    def agreement(self, expected: Arrays, exported: Arrays, slack: float) -> float:
        """Returns 1 if all probabilities are close, and the top class is the same or a near tie."""
        (ours,), (theirs,) = expected["probabilities"], exported["probabilities"]
        gap = max(np.abs(ours - theirs).max(), ours.max() - ours[exported["classes"][0, 0]])
        return float(gap < 0.01 * slack)

    def metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = {
            "input": IMAGES_IN_WORDS,
            "output": "probabilities: [batch, classes]; classes and scores: the likeliest, falling",
            "conventions": {"classes": "positions in class_names"},
            "multi_label": self.model.multi_label,
            "thresholds": {"present": self.threshold} if self.model.multi_label else {},
        }
        if (size := self.model.to_training_scale.image_size) is not None:
            metadata |= {"image_size": list(size), "flops": 2 * multiply_adds(self.model, size)}
        return metadata
