"""What all detectors share: the batch format, the outputs' keys, and the training scale."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import keras
from keras import ops

from zoo.engine import keras_hooks, label_errors
from zoo.engine.phase import Losses
from zoo.errors import UserError
from zoo.layers import norm
from zoo.layers.resizing import Canvas, ToTrainingCanvas
from zoo.losses.query_masks import BoxMasks
from zoo.losses.set_prediction import Objects
from zoo.models.backbones.backbone import Backbone
from zoo.models.task import TaskModel, require_backbone
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.outputs import Masks, Output, where_rows
from zoo.ops.image.resizing import size_of
from zoo.ops.indexing import ensure_shape, gather, top_k
from zoo.ops.precision import at_least_float32

_KERAS_KEYS = {"images": "image", "labels": "classes"}
_MAX_FRACTION = 1.5  # A box may reach over its image's edge.


class GroundTruth(NamedTuple):
    """A batch's objects. Padding has the class -1 and a box without area.

    Attributes:
        boxes: `[B, N, 4]`.
        classes: Int32 `[B, N]`.
        masks: `[B, N, M, M]` in 0..1, each spanning its box.
        confidences: `[B, N]` in 0..1: how sure a teacher is of each object.
        fields: The labels of the model's `own_outputs`, each `[B, N, ...]`, with 0 as padding.
    """

    boxes: Tensor
    classes: Tensor
    masks: Tensor | None = None
    confidences: Tensor | None = None
    fields: Mapping[str, Tensor] = {}

    def map(self, function: Callable[[Tensor], Tensor]) -> "GroundTruth":
        """Applies a function to each `[B, N, ...]`."""
        parts = (None if part is None else function(part) for part in self[:-1])
        fields = {name: function(values) for name, values in self.fields.items()}
        return GroundTruth._make([*parts, fields])

    def of(self, object_index: Tensor) -> "GroundTruth":
        """Gathers the objects with the indices `[B, R]`, so that R takes the place of N."""
        return self.map(lambda part: gather(part, object_index, 1))


@dataclasses.dataclass(frozen=True)
class Selection:
    """The post-processing that decides which of a detector's boxes count as detections.

    Attributes:
        score_threshold: Only boxes with a higher score are kept.
        iou_threshold: Of two boxes of one class that overlap by more, the weaker is dropped.
        soft_nms_sigma: Lowers the weaker one's score instead, by `exp(-iou² / sigma)`.
        max_detections: The most boxes that are kept in one image.
    """

    score_threshold: float = 0.05
    iou_threshold: float = 0.5
    soft_nms_sigma: float | None = None
    max_detections: int = 100


@dataclasses.dataclass(frozen=True)
class Thresholds:
    """The scores above which a detector had its best F1, as an evaluation found them.

    Attributes:
        per_class: In the order of the classes. None where `overall` serves.
    """

    overall: float
    per_class: Sequence[float | None] = ()

    def of_classes(self, count: int) -> list[float]:
        """Returns the threshold of each of `count` classes."""
        own = self.per_class or [None] * count
        return [self.overall if threshold is None else threshold for threshold in own]


class Detector(TaskModel):
    """A backbone, and whatever finds objects in its features. A plain call is `detect`.

    >>> model = models.RetinaNet(2, models.ResNetMini(), filters=8, depth=1, image_size=64)
    >>> model.selection = models.Selection(score_threshold=0.5, max_detections=10)
    >>> tuple(model.detect(np.zeros((1, 40, 60, 3), "uint8"))["boxes"].shape)
    (1, 10, 4)

    A batch for `fit` is a dict of "image", RGB `[B, H, W, 3]` in 0..255; "boxes", `[B, N, 4]` as
    left, top, right, bottom in pixels; and "classes", `[B, N]` from 0, with -1 for padding. A
    model with masks needs "instance_masks" too, `[B, N, M, M]` in 0..1, each spanning its box.
    `(images, dict of the rest)` works as well, and so does Keras' dict of "images" and
    "bounding_boxes", in its format "xyxy".

    Args:
        num_classes: Without the background.
        pyramid: A neck, which is a functional model on a dict of the backbone's levels, or None.
        arguments: The subclass's further constructor arguments, for saving.
        category_ids: The number by which the data knows each class. By default from 1.
        image_size: The side or (height, width) that `detect` fits images into. By default the
            backbone's `input_shape`; without one, images keep their scale.
        short_side: Keeps an image's shorter side from growing past this within `image_size`.
        freeze_norm: Fixes the backbone's batch norm. By default, if its weights are pretrained.

    Attributes:
        selection: Used where a call names no other, and saved with the model.
        thresholds: None before an evaluation. `predict` and exports apply them, not `detect`.
    """

    export_formats: ClassVar[tuple[str, ...]] = ("saved_model", "onnx")
    uses_nms: ClassVar[bool] = True
    """Whether `iou_threshold` and `soft_nms_sigma` of a `Selection` mean anything to it."""
    takes_soft_targets: ClassVar[bool] = False
    """Whether it learns each object only as far as a batch's "confidences", `[B, N]`, say."""
    own_outputs: ClassVar[Mapping[str, Output]] = {}
    """The kinds of a subclass's further outputs, by name. A batch has labels of the same names."""
    inference_settings = ("selection",)
    selection = Selection()
    thresholds: Thresholds | None = None

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        pyramid: keras.Model | None,
        arguments: Mapping[str, Any],
        /,
        *,
        class_names: Sequence[str] | None = None,
        category_ids: Sequence[int] | None = None,
        image_size: int | Sequence[int] | None = None,
        short_side: int | None = None,
        freeze_norm: bool | None = None,
        name: str | None = None,
    ) -> None:
        if num_classes < 1:
            raise UserError(f"num_classes is {num_classes}. A detector needs at least one class.")
        ids = [int(number) for number in category_ids or range(1, num_classes + 1)]
        if not len(ids) == len(set(ids)) == num_classes:
            raise UserError(f"category_ids must be {num_classes} different numbers, not {ids}.")
        backbone = require_backbone(backbone)
        if freeze_norm is None:
            freeze_norm = backbone.is_pretrained and backbone.pretrained_norm == "frozen"
        own = {"category_ids": ids, "short_side": short_side, "freeze_norm": freeze_norm}
        super().__init__(num_classes, backbone, {**arguments, **own}, class_names, name)
        self.category_ids = ids
        self.pyramid = pyramid
        self.to_training_scale: ToTrainingCanvas = ToTrainingCanvas(
            image_size or backbone.image_size, backbone.size_divisor, short_side
        )
        for layer in keras_hooks.sublayers(backbone, recursive=True) if freeze_norm else ():
            norm.freeze_norm(layer)

    def call(self, images: Tensor) -> Tensors:
        """Calls `detect` on `[B, H, W, 3]`."""
        return self.detect(images)

    def detect(self, images: Tensor | Canvas, selection: Selection | None = None) -> Tensors:
        """Finds objects in images of any size. Evaluation, prediction and export all use this.

        Args:
            images: RGB `[B, H, W, 3]` in 0..255, or what `to_training_scale` has made of them.

        Returns:
            "boxes", `[B, D, 4]` as left, top, right, bottom in the images' own pixels; "scores",
            `[B, D]`, falling; "classes", int32 `[B, D]`; "count", int32 `[B]`, after which come
            zeros and the class -1. With masks also "instance_masks", probabilities
            `[B, D, M, M]` that span the boxes. A subclass may add its `own_outputs`.
        """
        canvas = images if isinstance(images, Canvas) else self.to_training_scale(images)
        features = self._features(canvas.images, training=False)
        detections = self._detect(
            features, canvas.scaled_size[:, None], selection or self.selection
        )
        factors = box_ops.per_corner(canvas.scale[:, None], "float32")
        boxes = box_ops.clip(detections["boxes"] / factors, canvas.original_size[:, None])
        scale, is_found = 1 / factors[..., :2], detections["scores"] > 0
        own = {
            name: where_rows(is_found, kind.moved(detections[name], scale, 0 * scale), 0)
            for name, kind in self.own_outputs.items()
        }
        return detections | own | {"boxes": boxes}

    @property
    def further_outputs(self) -> Mapping[str, Output]:
        """The kind of each output of `detect` beside the boxes, scores, classes and count."""
        return {
            **self.own_outputs,
            **({"instance_masks": Masks()} if self.predicts_instance_masks else {}),
        }

    @property
    def levels(self) -> list[str]:
        """The backbone's levels that the model reads: the neck's inputs, or else the deepest."""
        return [max(self.backbone.channels)] if self.pyramid is None else list(self.pyramid.input)

    @property
    def max_objects(self) -> int | None:
        """The most objects that it can learn from or find in an image, if it has such a limit."""
        return None

    @property
    def min_object_side(self) -> int:
        """The side of a cell in the finest map that it reads. It misses many smaller objects."""
        strides = self.backbone.strides
        return min(strides[level] for level in self.levels or strides)

    def anchor_boxes(self, size: Sequence[int]) -> Tensor:
        """Returns the `[A, 4]` anchors for an image of `size`. A model may have none."""
        return ops.zeros((0, 4), "float32")

    def compile(self, optimizer: Any = "rmsprop", loss: Any = None, **options: Any) -> None:  # type: ignore[override]
        """Does what `Model.compile` does, without `loss` and `metrics`."""
        if loss is not None or options.get("metrics") or options.get("weighted_metrics"):
            raise UserError(
                "A detector has its own losses, which loss_weights can weigh, and is scored by "
                "zoo.evaluation.DetectionEvaluator. Leave loss and metrics out of `compile`."
            )
        super().compile(optimizer, **options)

    def get_config(self) -> dict[str, Any]:
        stored = {"thresholds": dataclasses.asdict(self.thresholds)} if self.thresholds else {}
        return super().get_config() | stored

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        model = super().from_config({k: v for k, v in config.items() if k != "thresholds"})
        if stored := config.get("thresholds"):
            model.thresholds = Thresholds(**keras.saving.deserialize_keras_object(stored))
        return model

    def unpack(self, batch: Any) -> tuple[Any, Any, Any]:
        """Takes our dict, Keras' with "bounding_boxes", or `(images, the rest of either)`."""
        images, labels, sample_weight = super().unpack(batch)
        parts = {"image": images, **labels} if isinstance(labels, Mapping) else images
        if isinstance(parts, Mapping):
            parts = {**parts, **parts.get("bounding_boxes", {})}
            parts = {_KERAS_KEYS.get(key, key): part for key, part in parts.items()}
        keys = ["image", "boxes", "classes", *["instance_masks"] * self.predicts_instance_masks]
        needed = [*keys, *self.own_outputs]
        if not (isinstance(parts, Mapping) and parts.keys() >= {*needed} and sample_weight is None):
            raise UserError(
                f"A batch for {type(self).__name__} must be a dict of {', '.join(needed)}, or "
                "(images, a dict of the rest), without sample weights. Keras' dict of images and "
                "bounding_boxes will do too."
            )
        truth = GroundTruth(*(_dense(parts[key], key) for key in keys[1:]))
        fields = {name: _dense(parts[name], name) for name in self.own_outputs}
        truth = truth._replace(confidences=parts.get("confidences"), fields=fields)
        return parts["image"], truth, None

    def compute_losses(self, batch: Any, training: bool) -> Losses:
        """Returns the subclass's losses by name, for a batch as the class describes it."""
        images, ground_truth, _ = self.unpack(batch)
        images = at_least_float32(images)
        features = self._features(self._padded(images), training, batch)
        ground_truth = self._padded_ground_truth(ground_truth)
        return self._detection_losses(features, ground_truth, size_of(images), training)

    def _detection_losses(
        self, features: Tensors, ground_truth: GroundTruth, size: Any, training: bool
    ) -> Losses:
        """Computes the losses from the backbone's `levels`, for images of (height, width)."""
        raise NotImplementedError

    def _detect(self, features: Tensors, sizes: Tensor, selection: Selection) -> Tensors:
        """Returns the outputs of `detect`, on a canvas whose images fill `sizes`, `[B, 1, 2]`."""
        raise NotImplementedError

    def _maps(self, features: Tensors, training: bool = False) -> dict[int, Tensor]:
        """Returns the neck's `[B, h, w, C]` levels by stride, finest first."""
        assert self.pyramid is not None
        levels = self.pyramid(features, training=training)
        stride = self.backbone.strides["P4"]  # A ViT's is its patch size.
        return {stride * 2 ** int(level[1:]) // 16: levels[level] for level in sorted(levels)}

    def _objects(self, ground_truth: GroundTruth, size: Any) -> Objects:
        """Converts the truth for the set losses, to fractions of the padded images' sides."""
        stride = self.to_training_scale.stride
        padded_size = -(-ops.array(size) // stride) * stride
        shares = ground_truth.boxes / box_ops.per_corner(padded_size, ground_truth.boxes.dtype)
        masks = None if ground_truth.masks is None else BoxMasks(ground_truth.masks, shares)
        return Objects(ground_truth.classes, box_ops.to_cxcywh(shares), masks)

    def _padded_ground_truth(self, ground_truth: GroundTruth) -> GroundTruth:
        """Empties the boxes of padding, and adds a row of it so that there is always one."""
        dtype = "float64" if self.variable_dtype == "float64" else "float32"
        boxes = ops.cast(ground_truth.boxes, dtype)
        classes = ops.cast(ground_truth.classes, "int32")
        is_blank = ops.all(boxes <= 0, axis=-1)
        classes = ops.where(is_blank, ops.maximum(classes, -1), classes)
        classes = label_errors.checked_classes(classes, self.num_classes, ignored=[-1])
        _check_boxes(boxes, (classes >= 0) & ~is_blank)
        is_object = (classes >= 0) & box_ops.has_area(boxes) & ops.all(ops.isfinite(boxes), -1)

        def extended(tensor: Tensor, value: int = 0) -> Tensor:
            margins = [(0, 0), (0, 1), *[(0, 0)] * (len(tensor.shape) - 2)]
            return ops.pad(tensor, margins, constant_values=value)

        fields = {k: where_rows(is_object, each, 0) for k, each in ground_truth.fields.items()}
        truth = ground_truth._replace(boxes=where_rows(is_object, boxes, 0), fields=fields)
        truth = truth.map(lambda part: extended(ops.cast(part, dtype)))
        return truth._replace(classes=extended(ops.where(is_object, classes, -1), -1))


def pad_detections(boxes: Tensor, scores: Tensor, classes: Tensor, length: int) -> Tensors:
    """Pads detections to `length`, and adds their "count".

    Args:
        boxes: `[B, D, 4]`, with their `classes`, `[B, D]`.
        scores: `[B, D]`, falling. A score of 0 marks padding.
    """
    if scores.shape[1] != length:  # A small image may have fewer candidates.
        margins = [(0, 0), (0, length - ops.shape(scores)[1])]
        boxes = ensure_shape(ops.pad(boxes, [*margins, (0, 0)]), (None, length, 4))
        scores, classes = (
            ensure_shape(ops.pad(values, margins), (None, length)) for values in (scores, classes)
        )
    return _counted(boxes, scores, classes)


def _counted(boxes: Tensor, scores: Tensor, classes: Tensor) -> Tensors:
    is_found = scores > 0
    return {
        "boxes": ops.where(is_found[..., None], boxes, 0),
        "scores": scores,
        "classes": ops.where(is_found, classes, -1),
        "count": ops.sum(ops.cast(is_found, "int32"), axis=1),
    }


def keep_detections(detections: Tensors, is_kept: Tensor) -> Tensors:
    """Turns the outputs of `detect` into padding where boolean `is_kept`, `[B, D]`, is false."""
    scores, order = top_k(ops.where(is_kept, detections["scores"], 0), ops.shape(is_kept)[1])
    rows = {key: gather(each, order, 1) for key, each in detections.items() if key != "count"}
    kept = {key: where_rows(scores > 0, each, 0) for key, each in rows.items()}
    return kept | _counted(kept["boxes"], scores, kept["classes"])


def _check_boxes(boxes: Tensor, is_object: Tensor) -> None:
    """Reports `[B, N, 4]` boxes that are not corners in pixels, where `is_object`, `[B, N]`."""
    rule = "A box must be left, top, right, bottom in pixels, but"
    in_pixels = ops.any(boxes > _MAX_FRACTION, axis=-1)
    label_errors.report(
        f"{rule} one is not a finite number. Leave it out, or pad with the class -1.",
        ops.any(is_object & ~ops.all(ops.isfinite(boxes), axis=-1)),
    )
    label_errors.report(
        f"{rule} all boxes so far lie within the first pixel, as fractions of the image do. "
        "Multiply x by the image's width, and y by its height.",
        ops.any(is_object & box_ops.has_area(boxes)),
        unless=ops.any(is_object & in_pixels),
    )
    label_errors.report(
        f"{rule} one ends before it starts. If the boxes are x, y, width, height, convert them "
        "with keras.utils.bounding_boxes.convert_format(boxes, 'xywh', 'xyxy').",
        ops.any(is_object & ops.any(boxes[..., 2:] < boxes[..., :2], axis=-1)),
    )


def _dense(part: Any, key: str) -> Any:
    """Pads a ragged tensor, as Keras' layers give for varying numbers of objects."""
    if not hasattr(part, "to_tensor"):
        return part
    dense = part.to_tensor(-1 if key == "classes" else 0)
    return ensure_shape(dense, (None, None, 4)) if key == "boxes" else dense
