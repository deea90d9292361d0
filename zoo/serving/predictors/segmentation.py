"""A label map and an overlay for each image."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.data.writers.masks import write_mask
from zoo.models import Segmenter
from zoo.models.segmentation.segmenter import OWN_FLIP, OWN_SCALES
from zoo.serving.predictors.base import (
    IMAGES,
    IMAGES_IN_WORDS,
    OVERLAY,
    Arrays,
    Predictor,
    Signature,
)
from zoo.serving.predictors.tiles import Answer, Tiling
from zoo.serving.results.base import Input, Result
from zoo.serving.results.segmentation import SegmentationResult


class SegmentationPredictor(Predictor):
    """A `Predictor` for a `Segmenter`. `scales` and `flip` are as in its `segment`."""

    suffixes: tuple[str, ...] = (".png", OVERLAY)
    skips_frame_overlays = is_resumable = True

    def __init__(
        self,
        model: Segmenter,
        scales: Sequence[float] = OWN_SCALES,
        flip: bool = OWN_FLIP,
        tiling: Tiling | None = None,
    ) -> None:
        self.model, self.formats = model, model.export_formats
        self._scales = scales
        self._flip = flip
        self._tiling = tiling

    def answer(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"labels": self.model.segment(images, self._scales, self._flip)["labels"]}

    def answer_whole(self, answer: Answer, image: np.ndarray) -> Arrays:
        return self._tiling.labels(answer, image) if self._tiling else answer(image)

    def batch_size_for(self, size: Sequence[int]) -> int:
        return 1 if self._tiling else super().batch_size_for(size)

    def result(self, given: Input, answer: Arrays) -> Result:
        return SegmentationResult(answer, given, self.model.class_names)

    def write(
        self, name: str, paths: list[Path], image: np.ndarray, answer: dict[str, np.ndarray]
    ) -> None:
        write_mask(paths[0], answer["labels"])
        self.save_overlay(paths, image, answer)

    def finish(self, output_dir: Path) -> None:
        """Each image has its own files."""

    def signatures(self) -> dict[str, Signature]:
        return {"serving_default": Signature(self.answer, [IMAGES])}

    def facts(self) -> dict[str, Any]:
        return {
            "input": IMAGES_IN_WORDS,
            "output": "labels: int32 [batch, height, width] of class ids",
            "conventions": {"labels": "positions in class_names, at the input's size"},
        }
