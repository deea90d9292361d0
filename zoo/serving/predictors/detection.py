"""Boxes and masks for each image, and an exported signature that Model Garden's clients know."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import tensorflow as tf

from zoo.config.tasks.base import BEST_F1, Threshold
from zoo.data.instances import Instance
from zoo.data.readers.images.decoding import PLAIN
from zoo.errors import UserError
from zoo.layers.resizing import Canvas, unscaled
from zoo.models import Detector, Selection, Thresholds
from zoo.models.adapters import TiledDetector
from zoo.models.detection.detector import keep_detections
from zoo.ops.detection import boxes as box_ops
from zoo.ops.image.tiles import Tiling
from zoo.serving.predictors import agreement, encoded
from zoo.serving.predictors.base import (
    IMAGES,
    IMAGES_IN_WORDS,
    OVERLAY,
    ImagePredictor,
    Signature,
    traced,
)
from zoo.serving.predictors.flops import multiply_adds
from zoo.serving.results.base import Arrays, Input, Result, trimmed
from zoo.serving.results.detection import DetectionResult
from zoo.serving.video import tracking
from zoo.spool import write_document

_INPUTS = {
    "image_tensor": IMAGES_IN_WORDS,
    "image_bytes": "string [batch] of JPEG, PNG, GIF or 24-bit BMP files; EXIF is not applied",
    "tf_example": "string [batch] of Examples with image/encoded; no EXIF rotation is applied",
}
_EXPORTED_AS = {"instance_masks": "detection_masks"}  # The others keep their names.
_Y_FIRST = [1, 0, 3, 2]


class DetectionPredictor(ImagePredictor):
    """The predictor of a `Detector`. It applies the thresholds that are stored in the model.

    Args:
        input_type: Of the exported model: "image_tensor", "image_bytes" or "tf_example".
        batch_size: Of the exported model. By default any.
        export_thresholds: Whether the export applies the thresholds, as `predict` does. If not,
            it returns all that `selection` lets through, which scoring needs.
        line: Where a job counts the crossings of tracks: x1, y1, x2, y2 in a frame's pixels.
    """

    suffixes: tuple[str, ...] = (OVERLAY,)
    summary: str = "detections.json"
    has_scored_exports = counts_objects = True
    conventions: ClassVar = {
        "original_boxes": "ymin, xmin, ymax, xmax in the input's pixels. Python's boxes have x "
        "first",
        "detection_boxes": "ymin, xmin, ymax, xmax in the pixels of the resized image",
        "detection_classes": "values of this file's detection_classes, which is in class_names' "
        "order",
        "detection_scores": "falling, and each above its class's value in "
        "thresholds.applied_per_class",
        "detection_masks": "if present, probabilities that span each box. Stretch, and cut at 0.5",
        "num_detections": "how many rows are real; the rest are zeros",
    }

    def __init__(
        self,
        model: Detector,
        selection: Selection | None = None,
        input_type: str = "image_tensor",
        batch_size: int | None = None,
        tiling: Tiling | None = None,
        export_thresholds: bool = True,
        line: Sequence[float] | None = None,
    ) -> None:
        if input_type not in _INPUTS:
            raise UserError(f"input_type must be one of {', '.join(_INPUTS)}, not {input_type!r}.")
        if input_type != "image_tensor" and model.to_training_scale.image_size is None:
            raise UserError(f"To batch {input_type} of any size, give the model an image_size.")
        self.model, self.line = model, line
        self._selection, self.tiling = selection or model.selection, tiling
        is_plain = input_type == "image_tensor" and self._selection.soft_nms_sigma is None
        self.formats = model.export_formats if is_plain else ("saved_model",)
        self._input_type, self._batch_size = input_type, batch_size
        # Model Garden's clients take the class 0 for the background.
        shift = int(0 in model.category_ids)
        self._exported_classes = [each + shift for each in model.category_ids]
        self._export_thresholds = export_thresholds
        self._graphs: dict[float, Callable[..., Any]] = {}
        self._default = Thresholds(self._selection.score_threshold)
        self._apply(model.thresholds or self._default)

    def predict_batch(self, images: tf.Tensor | Canvas) -> dict[str, tf.Tensor]:
        return self._detect(images, self._floor)

    def at_threshold(self, threshold: Threshold) -> Self:
        stored = self.model.thresholds or self._default
        other = copy.copy(self)
        other._apply(stored if threshold in (None, BEST_F1) else Thresholds(float(threshold or 0)))
        return other

    def predict_stream(
        self, inputs: Iterable[Input], *, is_clip: bool = False
    ) -> Iterator[tuple[Input, Arrays]]:
        """Applies the thresholds. In a clip, the objects get "ids" too."""
        other = copy.copy(self)
        if is_clip:  # Weak boxes keep tracks alive.
            other._floor = min(self._floor, self._floor_for(tracking.MIN_SCORE))
        pairs = (
            (item, trimmed(each)) for item, each in ImagePredictor.predict_stream(other, inputs)
        )
        for item, objects in tracking.with_ids(pairs, self._is_kept) if is_clip else pairs:
            is_kept = self._is_kept(objects)
            kept = {name: array[is_kept] for name, array in objects.items()}
            yield item, kept | {"count": is_kept.sum()}

    def result(self, item: Input, prediction: Arrays) -> Result:
        return DetectionResult(prediction, item, self.model.class_names)

    def write(self, name: str, paths: list[Path], image: np.ndarray, prediction: Arrays) -> None:
        for each in self.result(Input(image), prediction).instances():
            entry = {
                "file_name": name,
                **({"frame": int(prediction["frame"])} if "frame" in prediction else {}),
                **({"track_id": each.id or 0} if "ids" in prediction else {}),
                "category_id": self.model.category_ids[each.label],
                "category_name": self.model.class_names[each.label],
                "bbox": each.bbox,
                "score": each.score,
                **self._further_columns(each),
            }
            self.rows.append(entry)
        self.save_overlay(paths, image, prediction)

    def finish(self, output_dir: Path) -> None:
        write_document(output_dir / self.summary, self.rows)

    def signatures(self) -> dict[str, Signature]:
        is_tensor = self._input_type == "image_tensor"
        if not is_tensor and self.decoding != PLAIN:
            raise UserError(
                "An export cannot apply data.bands or data.value_range to encoded images. Leave "
                "export.input_type out."
            )
        if not is_tensor and self.tiling:
            raise UserError("An export with tiles takes arrays. Leave export.input_type out.")
        shape, dtype = ([None, None, 3], tf.uint8) if is_tensor else ([], tf.string)
        spec = tf.TensorSpec([self._batch_size, *shape], dtype, name="inputs")
        return {"serving_default": Signature(self._serve, [spec])}

    def example_calls(self, images: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        inputs: Sequence[Any] = images
        if self._input_type != "image_tensor":
            inputs = [encoded.encode(each, self._input_type == "tf_example") for each in images]
        return [[np.stack([each] * (self._batch_size or 1))] for each in inputs]

    def expected_outputs(self, image: np.ndarray, call: Sequence[np.ndarray]) -> Arrays:
        detections = (self if self._export_thresholds else self._unfiltered()).predict_image(image)
        is_kept = detections["scores"] > self._exported_limits[detections["classes"]]
        detections["scores"] = np.where(is_kept, detections["scores"], 0)
        outputs = {
            "original_boxes": detections["boxes"][:, _Y_FIRST],
            "detection_scores": detections["scores"],
            "detection_classes": np.array([*self._exported_classes, 0])[detections["classes"]],
        }
        outputs |= {exported: detections[name] for name, exported in self._further.items()}
        return {name: np.stack([each] * len(call[0])) for name, each in outputs.items()}

    def as_prediction(self, outputs: Arrays, sent: Sequence[int], size: Sequence[int]) -> Arrays:
        labels = {exported: label for label, exported in enumerate(self._exported_classes)}
        is_real = outputs["detection_scores"] > 0
        boxes = outputs["original_boxes"][is_real] * np.tile(np.divide(size, sent), 2)
        scale, kinds = (
            np.divide(size, sent, dtype="f4")[None, None, ::-1],
            self.model.further_outputs,
        )
        further = {
            k: kinds[k].moved(outputs[v], scale, 0 * scale) for k, v in self._further.items()
        }
        return {
            "boxes": boxes[:, _Y_FIRST],
            "scores": outputs["detection_scores"][is_real],
            "classes": np.array([labels[n] for n in outputs["detection_classes"][is_real]], int),
            **{name: np.asarray(values)[is_real] for name, values in further.items()},
        }

    def agreement(self, expected: Arrays, exported: Arrays, slack: float) -> float | None:
        limits = dict(zip(self._exported_classes, self._exported_limits.tolist(), strict=True))
        kinds = {own: self.model.further_outputs[name] for name, own in self._further.items()}
        return agreement.of_detections(expected, exported, slack, limits, kinds)

    def metadata(self) -> dict[str, Any]:
        best = self.model.thresholds
        applied = self._thresholds if self._export_thresholds else self._default
        metadata: dict[str, Any] = {
            "input": _INPUTS[self._input_type],
            "output": "original_boxes: ymin, xmin, ymax, xmax in the input's pixels",
            "conventions": self.conventions,
            "detection_classes": self._exported_classes,
            "category_ids": list(self.model.category_ids),
            "tile_size": self.tiling and list(self.tiling.size),
            "thresholds": {
                "applied": applied.overall,
                "applied_per_class": applied.of_classes(self.model.num_classes),
                "best_f1": best.overall if best else None,
                "best_f1_per_class": best.of_classes(self.model.num_classes) if best else None,
            },
        }
        if (size := self.model.to_training_scale.image_size) is not None:
            untiled = functools.partial(self.model.detect, selection=self._selection)
            metadata |= {"image_size": list(size), "flops": 2 * multiply_adds(untiled, size)}
        return metadata

    @property
    def limits(self) -> np.ndarray:
        """The threshold of each class, `[classes]`."""
        return np.array(self._thresholds.of_classes(self.model.num_classes), np.float32)

    @property
    def _further(self) -> dict[str, str]:
        """The name in an export of each of the model's further outputs."""
        return {name: _EXPORTED_AS.get(name, name) for name in self.model.further_outputs}

    def _further_columns(self, instance: Instance) -> dict[str, Any]:
        """Returns what an object's row of the summary has beside its box."""
        return {"segmentation": instance.mask} if instance.mask else {}

    @property
    def _exported_limits(self) -> np.ndarray:
        floor = np.full_like(self.limits, self._default.overall)
        return self.limits if self._export_thresholds else floor

    def _apply(self, thresholds: Thresholds) -> None:
        self._thresholds, self.threshold = thresholds, thresholds.overall
        self._floor = self._floor_for(min(thresholds.of_classes(self.model.num_classes)))

    def _floor_for(self, score: float) -> float:
        """Rounds down to one of a few thresholds for the network, since each needs a trace.

        The higher it is, the fewer masks are made in vain. But the parts of an object that two
        tiles share may each score less than the whole.
        """
        own, usual = self._selection.score_threshold, Selection.score_threshold
        floors = 0.0, own, min(own, usual) if self.tiling else usual
        return max(floor for floor in floors if floor <= score)

    def _unfiltered(self) -> Self:
        return self.at_threshold(self._default.overall)

    def _is_kept(self, objects: Arrays) -> np.ndarray:
        return objects["scores"] > self.limits[objects["classes"]]

    def _detect(self, images: tf.Tensor | Canvas, floor: float) -> dict[str, tf.Tensor]:
        model = TiledDetector(self.model, self.tiling) if self.tiling else self.model
        return model.detect(images, dataclasses.replace(self._selection, score_threshold=floor))

    @property
    def _traced(self) -> Callable[..., Any]:
        """The graph for this floor. All copies of the predictor share the graphs."""
        if self._floor not in self._graphs:
            self._graphs[self._floor] = traced(self.predict_batch, [IMAGES])
        return self._graphs[self._floor]

    def _serve(self, inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        scale = self.model.to_training_scale
        if self._input_type == "image_tensor":
            return self._outputs(unscaled(inputs) if self.tiling else scale(inputs))
        files = encoded.in_examples(inputs) if self._input_type == "tf_example" else inputs
        if scale.is_padded:
            return self._outputs(encoded.to_canvas(files, scale))
        return encoded.one_by_one(files, lambda images: self._outputs(scale(images)))

    def _outputs(self, canvas: Canvas) -> dict[str, tf.Tensor]:
        scale = self.model.to_training_scale
        limits = self._exported_limits
        floor = self._floor_for(limits.min()) if self.tiling else float(limits.min())
        detections = self._detect(canvas.images if self.tiling else canvas, floor)
        if limits.max() > np.float32(floor):
            is_kept = detections["scores"] > tf.gather(limits, tf.maximum(detections["classes"], 0))
            detections = keep_detections(detections, is_kept)

        boxes = tf.gather(detections["boxes"], _Y_FIRST, axis=-1)
        factors = tf.gather(box_ops.per_corner(canvas.scale, tf.float32), _Y_FIRST, axis=-1)
        nothing = tf.zeros_like(canvas.scale)
        is_padded = scale.image_size is not None and scale.is_padded and not self.tiling
        target = nothing + scale.image_size if is_padded else canvas.scaled_size
        outputs = {
            "detection_boxes": boxes * factors[:, None],
            "detection_scores": detections["scores"],
            "detection_classes": tf.gather([0, *self._exported_classes], detections["classes"] + 1),
            "num_detections": detections["count"],
            "image_info": tf.stack([canvas.original_size, target, canvas.scale, nothing], axis=1),
            "original_boxes": boxes,
        }
        return outputs | {exported: detections[name] for name, exported in self._further.items()}
