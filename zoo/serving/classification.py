"""One row of `predictions.csv` for each image."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo import files
from zoo.models import Classifier
from zoo.reporting.tables import as_csv
from zoo.serving.complexity import multiply_adds
from zoo.serving.protocol import ALL_FORMATS, IMAGES, IMAGES_IN_WORDS, Arrays, Predictor, Signature

_HEADING = ["file", "label", "score"]


class ClassificationPredictor(Predictor):
    """A `Predictor` for a `Classifier`."""

    suffixes: tuple[str, ...] = ()
    summary: str = "predictions.csv"
    formats = ALL_FORMATS

    def __init__(self, model: Classifier) -> None:
        self.model = model
        self._rows: list[list[Any]] = []

    def answer(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        return self.model.classify(images)

    def write(self, name: str, paths: list[Path], image: np.ndarray, answer: Arrays) -> None:
        names, scores = self.model.class_names, answer["probabilities"].astype(float).round(5)
        if self.model.multi_label:
            present = sorted(np.flatnonzero(answer["present"]), key=lambda each: -scores[each])
            cells = ["|".join(str(column[n]) for n in present) for column in (names, scores)]
        else:
            cells = [cell for n in answer["classes"] for cell in (names[n], scores[n].item())]
        self._rows.append([name, *cells])

    def finish(self, output_dir: Path) -> None:
        ranks = range(2, len(self._rows[0]) // 2 + 1)
        heading = [*_HEADING, *(f"{key}_{rank}" for rank in ranks for key in _HEADING[1:])]
        files.write_text(output_dir / self.summary, as_csv([heading, *self._rows]))
        self._rows = []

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
            "multi_label": self.model.multi_label,
        }
        if (size := self.model.to_training_scale.image_size) is not None:
            facts |= {"image_size": list(size), "flops": 2 * multiply_adds(self.model, size)}
        return facts
