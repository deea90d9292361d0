"""Boxes and masks for each image, and an exported signature that Model Garden's clients know."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf

from zoo.data.instances import found_objects
from zoo.data.spool import write_document
from zoo.errors import UserError
from zoo.layers.resizing import Canvas
from zoo.models import Detector, Selection, Thresholds
from zoo.ops.detection import boxes as box_ops
from zoo.reporting.drawing.detections import LEAST_DRAWN_SCORE
from zoo.serving.predictors import agreement, encoded
from zoo.serving.predictors.base import (
    IMAGES_IN_WORDS,
    OVERLAY,
    Answered,
    Arrays,
    Predictor,
    Signature,
)
from zoo.serving.predictors.flops import multiply_adds
from zoo.serving.predictors.tiles import Answer, Tiling
from zoo.serving.results.base import Input, Result, trimmed
from zoo.serving.results.detection import DetectionResult
from zoo.serving.video import tracking

_INPUTS = {
    "image_tensor": IMAGES_IN_WORDS,
    "image_bytes": "string [batch] of JPEG, PNG, GIF or 24-bit BMP files; EXIF is not applied",
    "tf_example": "string [batch] of Examples with image/encoded; no EXIF rotation is applied",
}
_CONVENTIONS = {
    "original_boxes": "ymin, xmin, ymax, xmax in the input's pixels. Python's boxes have x first",
    "detection_boxes": "ymin, xmin, ymax, xmax in the pixels of the resized image",
    "detection_classes": "values of this file's detection_classes, which is in class_names' order",
    "detection_scores": "falling, and above thresholds.applied. Keep those above best_f1_per_class",
    "detection_masks": "if present, probabilities that span each box. Stretch, and cut at 0.5",
    "num_detections": "how many rows are real; the rest are zeros",
}
_Y_FIRST = [1, 0, 3, 2]


class DetectionPredictor(Predictor):
    """A `Predictor` for a `Detector`.

    Args:
        input_type: Of the exported model: "image_tensor", "image_bytes" or "tf_example".
        batch_size: Of the exported model. By default any.
    """

    suffixes: tuple[str, ...] = (OVERLAY,)
    skips_frame_overlays = is_resumable = True
    summary: str = "detections.json"

    def __init__(
        self,
        model: Detector,
        selection: Selection | None = None,
        input_type: str = "image_tensor",
        batch_size: int | None = None,
        tiling: Tiling | None = None,
    ) -> None:
        if input_type not in _INPUTS:
            raise UserError(f"input_type must be one of {', '.join(_INPUTS)}, not {input_type!r}.")
        if input_type != "image_tensor" and model.to_training_scale.image_size is None:
            raise UserError(f"To batch {input_type} of any size, give the model an image_size.")
        self.model = model
        self._selection, self._tiling = selection or model.selection, tiling
        is_plain = input_type == "image_tensor" and self._selection.soft_nms_sigma is None
        self.formats = model.export_formats if is_plain else ("saved_model",)
        self._input_type, self._batch_size = input_type, batch_size
        # Model Garden's clients take the class 0 for the background.
        shift = int(0 in model.category_ids)
        self._exported_classes = [each + shift for each in model.category_ids]
        self.threshold: float = self._selection.score_threshold
        self._thresholds: Thresholds | None = None
        self._graphs: dict[Selection, Callable[..., Any]] = {}

    def answer(self, images: tf.Tensor | Canvas) -> dict[str, tf.Tensor]:
        return self.model.detect(images, self._selection)

    def at_threshold(self, threshold: float | Thresholds) -> Self:
        """A copy that keeps what scores higher, for all classes or for each."""
        own = threshold if isinstance(threshold, Thresholds) else Thresholds(threshold)
        other = self._reaching(min(own.of_classes(self.model.num_classes)))
        other.threshold, other._thresholds = own.overall, own
        return other

    def answers(self, inputs: Iterable[Input], *, is_clip: bool = False) -> Iterator[Answered]:
        """In a clip, the objects have "ids" too."""
        own = self._thresholds or Thresholds(self.threshold)
        limits = np.array(own.of_classes(self.model.num_classes))
        network = self._reaching(tracking.LEAST_SCORE) if is_clip else self
        tracker = tracking.ByteTracker()
        for given, answer in Predictor.answers(network, inputs):
            if is_clip or self._thresholds:
                found = trimmed(answer)
                is_kept = found["scores"] > limits[found["classes"]]
                if is_clip:
                    objects = found["boxes"], found["scores"], found["classes"]
                    found["ids"] = tracker.update(*objects, is_kept)
                answer = {k: each[is_kept] for k, each in found.items()} | {"count": is_kept.sum()}
            yield given, answer

    def answer_whole(self, answer: Answer, image: np.ndarray) -> Arrays:
        if self._tiling is None:
            return answer(image)
        return self._tiling.detections(answer, image, self._selection.iou_threshold)

    def batch_size_for(self, size: Sequence[int]) -> int:
        return 1 if self._tiling else super().batch_size_for(size)

    def result(self, given: Input, answer: Arrays) -> Result:
        result = DetectionResult(answer, given, self.model.class_names)
        result.least_drawn_score = 0 if self._thresholds else LEAST_DRAWN_SCORE
        return result

    def write(
        self, name: str, paths: list[Path], image: np.ndarray, answer: dict[str, np.ndarray]
    ) -> None:
        for each in found_objects(answer, image.shape[:2]):
            entry = {
                "file_name": name,
                **({"frame": int(answer["frame"]), "track_id": each.id} if each.id else {}),
                "category_id": self.model.category_ids[each.label],
                "category_name": self.model.class_names[each.label],
                "bbox": each.bbox,
                "score": each.score,
                **({"segmentation": each.mask} if each.mask else {}),
            }
            self.rows.append(entry)
        self.save_overlay(paths, image, answer)

    def finish(self, output_dir: Path) -> None:
        write_document(output_dir / self.summary, self.rows)
        del self.rows

    def signatures(self) -> dict[str, Signature]:
        is_tensor = self._input_type == "image_tensor"
        shape, dtype = ([None, None, 3], tf.uint8) if is_tensor else ([], tf.string)
        spec = tf.TensorSpec([self._batch_size, *shape], dtype, name="inputs")
        return {"serving_default": Signature(self._serve, [spec])}

    def example_calls(self, images: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        inputs: Sequence[Any] = images
        if self._input_type != "image_tensor":
            inputs = [encoded.encode(each, self._input_type == "tf_example") for each in images]
        return [[np.stack([each] * (self._batch_size or 1))] for each in inputs]

    def predicted(self, image: np.ndarray, call: Sequence[np.ndarray]) -> Arrays:
        found = self.answer_one(image)
        outputs = {
            "original_boxes": found["boxes"][:, _Y_FIRST],
            "detection_scores": found["scores"],
            "detection_classes": np.array([*self._exported_classes, 0])[found["classes"]],
        }
        if "instance_masks" in found:
            outputs["detection_masks"] = found["instance_masks"]
        return {name: np.stack([each] * len(call[0])) for name, each in outputs.items()}

    def agreement(self, expected: Arrays, found: Arrays, slack: float) -> float | None:
        return agreement.of_detections(expected, found, slack)

    def facts(self) -> dict[str, Any]:
        best = self.model.thresholds
        facts: dict[str, Any] = {
            "input": _INPUTS[self._input_type],
            "output": "original_boxes: ymin, xmin, ymax, xmax in the input's pixels",
            "conventions": _CONVENTIONS,
            "detection_classes": self._exported_classes,
            "category_ids": list(self.model.category_ids),
            "thresholds": {
                "applied": self._selection.score_threshold,
                "best_f1": best.overall if best else None,
                "best_f1_per_class": best.of_classes(self.model.num_classes) if best else None,
            },
        }
        if (size := self.model.to_training_scale.image_size) is not None:
            facts |= {"image_size": list(size), "flops": 2 * multiply_adds(self.answer, size)}
        return facts

    def _reaching(self, score: float) -> Self:
        """A copy whose network reports down to `score`. Few floors serve, as each is a trace."""
        other = copy.copy(self)
        if score < self._selection.score_threshold:
            floor = Selection.score_threshold if score >= Selection.score_threshold else 0
            other._selection = dataclasses.replace(self._selection, score_threshold=floor)
            vars(other).pop("_traced", None)
        return other

    @functools.cached_property
    def _traced(self) -> Callable[..., Any]:
        return self._graphs.setdefault(self._selection, super()._traced)

    def _serve(self, inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        scale = self.model.to_training_scale
        if self._input_type == "image_tensor":
            return self._outputs(scale(inputs))
        files = encoded.in_examples(inputs) if self._input_type == "tf_example" else inputs
        if scale.fits_within:
            return self._outputs(encoded.to_canvas(files, scale))
        return encoded.one_by_one(files, lambda images: self._outputs(scale(images)))

    def _outputs(self, canvas: Canvas) -> dict[str, tf.Tensor]:
        scale, found = self.model.to_training_scale, self.answer(canvas)

        boxes = tf.gather(found["boxes"], _Y_FIRST, axis=-1)
        factors = tf.gather(box_ops.per_corner(canvas.scale, tf.float32), _Y_FIRST, axis=-1)
        nothing = tf.zeros_like(canvas.scale)
        is_padded = scale.image_size is not None and scale.fits_within
        target = nothing + scale.image_size if is_padded else canvas.scaled_size
        outputs = {
            "detection_boxes": boxes * factors[:, None],
            "detection_scores": found["scores"],
            "detection_classes": tf.gather([0, *self._exported_classes], found["classes"] + 1),
            "num_detections": found["count"],
            "image_info": tf.stack([canvas.original_size, target, canvas.scale, nothing], axis=1),
            "original_boxes": boxes,
        }
        if "instance_masks" in found:
            outputs["detection_masks"] = found["instance_masks"]
        return outputs
