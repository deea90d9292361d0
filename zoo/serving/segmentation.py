"""A label map and an overlay for each image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.data.writers.masks import write_mask
from zoo.models import Segmenter
from zoo.models.segmentation.segmenter import OWN_FLIP, OWN_SCALES
from zoo.reporting.overlays import overlay, with_legend
from zoo.serving.protocol import ALL_FORMATS, IMAGES, IMAGES_IN_WORDS, Arrays, Predictor, Signature
from zoo.serving.tiles import Answer, Tiling


class SegmentationPredictor(Predictor):
    """A `Predictor` for a `Segmenter`. `scales` and `flip` are as in its `segment`."""

    suffixes: tuple[str, ...] = (".png", "_overlay.jpg")
    formats = ALL_FORMATS

    def __init__(
        self,
        model: Segmenter,
        scales: Sequence[float] = OWN_SCALES,
        flip: bool = OWN_FLIP,
        tiling: Tiling | None = None,
    ) -> None:
        self.model = model
        self._scales = scales
        self._flip = flip
        self._tiling = tiling

    def answer(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"labels": self.model.segment(images, self._scales, self._flip)["labels"]}

    def answer_whole(self, answer: Answer, image: np.ndarray) -> Arrays:
        return self._tiling.labels(answer, image) if self._tiling else answer(image)

    def write(
        self, name: str, paths: list[Path], image: np.ndarray, answer: dict[str, np.ndarray]
    ) -> None:
        labels = answer["labels"]
        write_mask(paths[0], labels)
        panels = {"prediction": overlay(image, labels)}
        sheet = with_legend(
            panels, np.flatnonzero(np.bincount(labels.ravel())).tolist(), self.model.class_names
        )
        sheet.save(paths[1], quality=90)

    def finish(self, output_dir: Path) -> None:
        """Each image has its own files."""

    def signatures(self) -> dict[str, Signature]:
        return {"serving_default": Signature(self.answer, [IMAGES])}

    def facts(self) -> dict[str, Any]:
        return {
            "input": IMAGES_IN_WORDS,
            "output": "labels: int32 [batch, height, width] of class ids",
        }
