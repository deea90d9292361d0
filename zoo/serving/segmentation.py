"""A label map and an overlay for each image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.data.readers.masks import write_mask
from zoo.models import Segmenter
from zoo.reporting.overlays import overlay, with_legend
from zoo.serving.protocol import IMAGES, IMAGES_IN_WORDS, Signature


class SegmentationPredictor:
    """A `Predictor` for a `Segmenter`. `scales` and `flip` are as in its `segment`."""

    suffixes: tuple[str, ...] = (".png", "_overlay.jpg")

    def __init__(
        self, model: Segmenter, scales: Sequence[float] = (1.0,), flip: bool = False
    ) -> None:
        self.model = model
        self._scales = scales
        self._flip = flip

    def answer(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"labels": self.model.segment(images, self._scales, self._flip)["labels"]}

    def write(
        self, name: str, paths: list[Path], image: np.ndarray, answer: dict[str, np.ndarray]
    ) -> None:
        labels = answer["labels"]
        write_mask(paths[0], labels)
        panels = {"prediction": overlay(image, labels)}
        sheet = with_legend(panels, np.unique(labels).tolist(), self.model.class_names)
        sheet.save(paths[1], quality=90)

    def finish(self, output_dir: Path) -> None:
        """Each image has its own files."""

    def signatures(self) -> dict[str, Signature]:
        return {"serving_default": Signature(self.answer, [IMAGES])}

    def facts(self) -> dict[str, Any]:
        return {"input": IMAGES_IN_WORDS}
