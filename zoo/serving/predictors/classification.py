"""One row of `predictions.csv` for each image."""

import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf

from zoo import files
from zoo.models import Classifier
from zoo.reporting.tables import as_csv
from zoo.serving.predictors.base import (
    ALL_FORMATS,
    IMAGES,
    IMAGES_IN_WORDS,
    Arrays,
    Predictor,
    Signature,
)
from zoo.serving.predictors.flops import multiply_adds
from zoo.serving.predictors.tiles import Answer
from zoo.serving.results.base import Input, Result
from zoo.serving.results.classification import ClassificationResult

_HEADING = ["file", "label", "score"]


class ClassificationPredictor(Predictor):
    """A `Predictor` for a `Classifier`."""

    suffixes: tuple[str, ...] = ()
    summary: str = "predictions.csv"
    formats = ALL_FORMATS
    is_resumable = True

    def __init__(self, model: Classifier) -> None:
        self.model = model
        self.threshold = model.selection.threshold if model.multi_label else None
        self._threshold: float | None = None

    def answer(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        return self.model.classify(images)

    def at_threshold(self, threshold: float) -> Self:
        if not self.model.multi_label:
            return super().at_threshold(threshold)
        other = copy.copy(self)
        other._traced, other.threshold, other._threshold = self._traced, threshold, threshold
        return other

    def answer_whole(self, answer: Answer, image: np.ndarray) -> Arrays:
        found = answer(image)
        if self._threshold is None:
            return found
        return found | {"present": found["probabilities"] > self._threshold}

    def result(self, given: Input, answer: Arrays) -> Result:
        return ClassificationResult(answer, given, self.model.class_names)

    def write(self, name: str, paths: list[Path], image: np.ndarray, answer: Arrays) -> None:
        names, scores = self.model.class_names, answer["probabilities"].astype(float).round(5)
        if self.model.multi_label:
            present = sorted(np.flatnonzero(answer["present"]), key=lambda each: -scores[each])
            cells = ["|".join(str(column[n]) for n in present) for column in (names, scores)]
        else:
            cells = [cell for n in answer["classes"] for cell in (names[n], scores[n].item())]
        self.rows.append([name, cells, int(answer["frame"]) if "frame" in answer else None])

    def finish(self, output_dir: Path) -> None:
        rows = vars(self).pop("rows")
        ranks = range(2, len(next(iter(rows))[1]) // 2 + 1)
        heading = [*_HEADING, *(f"{key}_{rank}" for rank in ranks for key in _HEADING[1:])]
        has_frames = any(frame is not None for *_, frame in rows)
        with files.writing_text(output_dir / self.summary) as file:
            file.write(as_csv([heading + ["frame"] * has_frames]))
            file.writelines(as_csv([[name, *row, *[n] * has_frames]]) for name, row, n in rows)

    def is_own_summary(self, path: Path) -> bool:
        return files.read_text(path, errors="replace").startswith(as_csv([_HEADING]).strip())

    def signatures(self) -> dict[str, Signature]:
        return {"serving_default": Signature(self.answer, [IMAGES])}

    def agreement(self, expected: Arrays, found: Arrays, slack: float) -> float:
        """Whether all probabilities are close, and the first class is the same or a near tie."""
        (ours,), (theirs,) = expected["probabilities"], found["probabilities"]
        gap = max(np.abs(ours - theirs).max(), ours.max() - ours[found["classes"][0, 0]])
        return float(gap < 0.01 * slack)

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {
            "input": IMAGES_IN_WORDS,
            "output": "probabilities: [batch, classes]; classes and scores: the likeliest, falling",
            "conventions": {"classes": "positions in class_names"},
            "multi_label": self.model.multi_label,
            "thresholds": {"present": self.threshold} if self.model.multi_label else {},
        }
        if (size := self.model.to_training_scale.image_size) is not None:
            facts |= {"image_size": list(size), "flops": 2 * multiply_adds(self.model, size)}
        return facts
