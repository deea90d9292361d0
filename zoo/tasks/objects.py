"""What the tasks that find objects share: detection, oriented boxes and keypoints."""

import functools
import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from zoo import evaluation, models, serving
from zoo.config.tasks.detection import ObjectConfig, ObjectInference, ObjectInferenceConfig
from zoo.data import Dataset
from zoo.data.instances import to_instances
from zoo.data.writers.base import Categories
from zoo.data.writers.formats import WRITERS, MakeWriter, Writers, writer_of
from zoo.errors import UserError
from zoo.evaluation.protocol import Scores
from zoo.models.adapters import Relabelled, TiledDetector
from zoo.ops.detection import boxes as box_ops
from zoo.reporting.drawing.detections import DrawShapes, draw_boxes, draw_objects
from zoo.reporting.drawing.samples import Sample, with_room_for_labels
from zoo.tasks.task import Task, of_model, tiling, warn_of_unused

Config = TypeVar("Config", bound=ObjectInferenceConfig)

_log = logging.getLogger(__name__)

_OF_NMS = "soft_nms_sigma", "iou_threshold"
_COVERING_IOU = 0.5
_MIN_COVERAGE = 0.7


class ObjectTask(Task[Config, models.Detector]):
    """The base of the tasks whose models are `Detector`s. A subclass names the parts that differ.

    Attributes:
        writers: The writer of each `--label_format`.
        draw_shapes: Draws a training sample's objects.
    """

    unit = "objects"
    finds_thresholds = True
    evaluator_class: ClassVar = evaluation.DetectionEvaluator
    predictor_class: ClassVar = serving.DetectionPredictor
    writers: ClassVar[Writers] = WRITERS
    draw_shapes: DrawShapes = staticmethod(draw_boxes)

    def check_model(self, model: models.Detector, config: ObjectConfig) -> None:
        super().check_model(model, config)
        if not self.trains(type(model)) and (other := of_model(type(model))):
            raise UserError(f"{type(model).__name__} is a model of `zoo {other.name}`. Use that.")
        if getattr(model, "stretch", False):
            raise UserError("The recipe trains on images of their own shape. Leave stretch out.")
        scale = model.to_training_scale
        if (crop_size := config.augment.crop_size) and not scale.fits_within:
            raise UserError(
                f"{type(model).__name__} learns from whole images. Leave augment.crop_size out."
            )
        if any(side % scale.stride for side in crop_size or ()):
            raise UserError(
                f"Make augment.crop_size a multiple of the model's stride, {scale.stride}."
            )

    def settings_of(self, model_config: Mapping[str, Any]) -> dict[str, Any]:
        settings = super().settings_of(model_config)
        if most := settings.pop("inference.max_detections", None):
            settings["data.max_objects"] = most
        return settings

    def configure(self, model: models.Detector, config: Config) -> None:
        model.selection = selection_of(config)
        if not model.uses_nms:
            given = config.inference.model_dump(exclude_defaults=True)
            unused = {f"inference.{key}": given.get(key) for key in _OF_NMS}
            warn_of_unused(unused, f"{type(model).__name__} has no NMS.")

    def relabel(
        self, model: models.Detector, dataset: Dataset, labels: Sequence[int]
    ) -> Relabelled:
        return Relabelled(model, dataset.class_names, labels)

    def evaluator(self, config: Config, model: models.Detector) -> evaluation.Evaluator:
        return self.evaluator_class(self._scored(config, model), selection_of(config))

    def predictor(self, config: Config, model: models.Detector) -> serving.DetectionPredictor:
        export = config.export
        return self.predictor_class(
            model,
            selection_of(config),
            export.input_type,
            export.batch_size,
            tiling(config.prediction) or tiling(config.data),
            export.apply_thresholds,
            config.prediction.line,
        )

    def calibrate(self, model: models.Detector, scores: Scores | None) -> None:
        model.thresholds = None
        if scores and scores.get("threshold") is not None:
            per_class = [scores["threshold_per_class"][name] for name in model.class_names]
            model.thresholds = models.Thresholds(scores["threshold"], per_class)

    def label_writer(self, model: models.Detector, format: str) -> MakeWriter:
        categories = Categories.of(model, things=range(model.num_classes))
        return functools.partial(writer_of(format, self.writers), categories=categories)

    def draw_sample(self, sample: Sample, dataset: Dataset) -> list[np.ndarray]:
        return [draw_objects_of(sample, dataset, self.model.own_outputs, self.draw_shapes)]  # type: ignore[attr-defined]

    def check_samples(
        self, samples: Iterator[Sample], model: models.Detector, count: int
    ) -> tuple[dict[str, Any], list[str]]:
        """Checks that the model has room for the objects, and that they are large enough."""
        name = type(model).__name__
        some = list(itertools.islice(map(_boxes_and_size, samples), count))
        if (most := max(len(boxes) for boxes, _ in some)) > (model.max_objects or most):
            return {}, [
                f"Images have up to {most} objects, and {name} can find {model.max_objects}. Raise "
                "model.kwargs.queries, or use --model_name=DenseDetector."
            ]
        true_boxes = [(boxes[box_ops.has_area(boxes).numpy()], size) for boxes, size in some]
        sides = np.sqrt(box_ops.area(np.concatenate([boxes for boxes, _ in true_boxes])))
        if not sides.size:
            return {}, []
        anchors_in = functools.cache(model.anchor_boxes)  # Buckets differ in size.
        message = (
            f"At the training size, the median box has a side of {np.median(sides):.0f} pixels."
        )
        if len(anchors_in(some[0][1])):
            best = [np.max(box_ops.iou(boxes, anchors_in(size)), 1) for boxes, size in true_boxes]
            key, share = "anchor_coverage", float(np.mean(np.concatenate(best) >= _COVERING_IOU))
            smallest = np.min(box_ops.area(anchors_in(some[0][1]))) ** 0.5
            message += (
                f" {name}'s anchors cover {share:.0%} of {sides.size} training boxes by an IoU of "
                f"{_COVERING_IOU} or more. The smallest has a side of {smallest:.0f}."
            )
            advice = "Raise --image_size, or set anchor_scale and anchor_ratios in --model_kwargs."
        else:
            key, share = "large_enough", float(np.mean(sides >= model.min_object_side))
            message += (
                f" {name} finds objects from about {model.min_object_side} pixels up, and "
                f"{share:.0%} of {sides.size} training boxes are that large."
            )
            advice = "Raise --image_size, or cut the images into tiles with data.tile_size."
        if share < _MIN_COVERAGE:
            return {key: share}, [f"{message} {advice}"]
        _log.info("%s", message)
        return {key: share}, []

    def _scored(self, config: Config, model: models.Detector) -> Any:
        """Returns the model as the evaluator is to run it."""
        return TiledDetector(model, tiles) if (tiles := tiling(config.data)) else model


def draw_objects_of(
    sample: Sample, dataset: Dataset, fields: Iterable[str], draw_shapes: DrawShapes
) -> np.ndarray:
    """Draws a training sample with its objects and their further `fields`, as uint8 `[H, W, 3]`."""
    size, count = sample["image"].shape[:2], np.array(np.sum(sample["classes"] >= 0))
    objects = to_instances({**sample, "count": count}, size, fields)
    (image,) = with_room_for_labels(sample)
    return draw_objects(image, objects, dataset.class_names, size, draw_shapes)


def _boxes_and_size(sample: Sample) -> tuple[np.ndarray, tuple[int, ...]]:
    """Returns `[N, 4]` boxes, in which padding has no area, and the image's size."""
    return sample["boxes"] * (sample["classes"] >= 0)[:, None], sample["image"].shape[:2]


def selection_of(config: ObjectInferenceConfig) -> models.Selection:
    """Converts the `inference` settings and `data.max_objects` for `Detector.detect`."""
    settings = config.inference.model_dump(include=set(ObjectInference.model_fields))
    return models.Selection(**settings, max_detections=config.data.max_objects)
