"""Segments images, and writes a label map and an overlay for each."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo.data.writers.masks import write_mask
from zoo.models import Segmenter
from zoo.models.segmentation.segmenter import OWN_FLIP, OWN_SCALES
from zoo.ops.image.tiles import Tiling
from zoo.serving.predictors.base import IMAGES_IN_WORDS, OVERLAY, ImagePredictor
from zoo.serving.results.base import Arrays, Input, Result
from zoo.serving.results.segmentation import SegmentationResult


class SegmentationPredictor(ImagePredictor):
    """The predictor of a `Segmenter`. `scales` and `flip` are as in its `segment`."""

    suffixes: tuple[str, ...] = (".png", OVERLAY)
    has_scored_exports = True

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
        self.tiling = tiling

    def predict_batch(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        def label(batch: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            return {"labels": self.model.predict_labels(batch["image"], self._scales, self._flip)}

        if self.tiling is None:
            return label({"image": images})
        return self.tiling.map_pixels(label, {"image": images}, {"labels": "int32"})

    def result(self, item: Input, prediction: Arrays) -> Result:
        return SegmentationResult(prediction, item, self.model.class_names)

    def write(self, name: str, paths: list[Path], image: np.ndarray, prediction: Arrays) -> None:
        write_mask(paths[0], prediction["labels"])
        self.save_overlay(paths, image, prediction)

    def as_prediction(self, outputs: Arrays, sent: Sequence[int], size: Sequence[int]) -> Arrays:
        """Returns the "labels". An export has no logits, so their "loss" is not a number."""
        labels = Image.fromarray(outputs["labels"][0]).resize(
            (size[1], size[0]), Image.Resampling.NEAREST
        )
        return {"labels": np.asarray(labels), "loss": np.array(np.nan)}

    def metadata(self) -> dict[str, Any]:
        return {
            "input": IMAGES_IN_WORDS,
            "output": "labels: int32 [batch, height, width] of class ids",
            "conventions": {"labels": "positions in class_names, at the input's size"},
            "tile_size": self.tiling and list(self.tiling.size),
        }
