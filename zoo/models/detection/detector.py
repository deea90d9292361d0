"""What all detectors share: the pyramid, the batch format, and the way from scores to objects."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import ops

from zoo.engine import keras_hooks
from zoo.engine.phase import Losses
from zoo.errors import UserError
from zoo.layers.resizing import Canvas, ToTrainingCanvas
from zoo.models.backbones.backbone import Backbone
from zoo.models.task import TaskModel
from zoo.ops import boxes as box_ops
from zoo.ops.matching import top_k
from zoo.ops.nms import suppress
from zoo.ops.precision import at_least_float32

Maps = dict[int, tf.Tensor]
"""The pyramid's `[B, H, W, filters]` by stride, finest first."""

Detections = dict[str, tf.Tensor]

_CANDIDATES = 5000  # The pairs of a box and a class that reach suppression.


class Truth(NamedTuple):
    """A batch's objects. Padding has the class -1 and a box without area.

    Attributes:
        boxes: `[B, N, 4]`.
        classes: Int32 `[B, N]`.
        masks: `[B, N, M, M]` in 0..1, each spanning its box.
    """

    boxes: tf.Tensor
    classes: tf.Tensor
    masks: tf.Tensor | None = None

    def of(self, object_index: tf.Tensor) -> "Truth":
        """The objects that `[B, R]` indices name."""
        gather = functools.partial(tf.gather, indices=object_index, batch_dims=1)
        return Truth(*(None if each is None else gather(each) for each in self))


@dataclasses.dataclass(frozen=True)
class Selection:
    """Which of a detector's boxes count as detections.

    Attributes:
        score_threshold: Only higher scores do.
        iou_threshold: Of two boxes of one class that overlap by more, the weaker is dropped.
        soft_nms_sigma: Lowers the weaker one's score instead, by `exp(-iou² / sigma)`.
        max_detections: Per image.
    """

    score_threshold: float = 0.05
    iou_threshold: float = 0.5
    soft_nms_sigma: float | None = None
    max_detections: int = 100


class Detector(TaskModel):
    """A backbone, a feature pyramid and heads. A plain call is `detect`.

    A batch for `fit` is a dict of "image", RGB `[B, H, W, 3]` in 0..255; "boxes", `[B, N, 4]` as
    left, top, right, bottom in pixels; and "classes", `[B, N]` from 0, with -1 for padding. A
    model with masks needs "instance_masks" too, `[B, N, M, M]` in 0..1, each spanning its box.
    `(images, dict of the rest)` works as well.

    Args:
        num_classes: Without the background.
        pyramid: From `heads.fpn.feature_pyramid`.
        arguments: The subclass's further constructor arguments, for saving.
        category_ids: The number by which the data knows each class. By default from 1.
        image_size: The side or (height, width) that `detect` fits images into. By default the
            backbone's `input_shape`; without one, images keep their scale.
        short_side: Keeps an image's shorter side from growing past this within `image_size`.
        freeze_norm: Fixes the backbone's batch norm. By default, if its weights are pretrained.
    """

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        pyramid: keras.Model,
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
        ids = [int(each) for each in category_ids or range(1, num_classes + 1)]
        if not len(ids) == len(set(ids)) == num_classes:
            raise UserError(f"category_ids must be {num_classes} different numbers, not {ids}.")
        if freeze_norm is None:
            freeze_norm = backbone.is_pretrained and backbone.pretrained_norm == "frozen"
        own = {"category_ids": ids, "short_side": short_side, "freeze_norm": freeze_norm}
        super().__init__(num_classes, backbone, {**arguments, **own}, class_names, name)
        self.category_ids = ids
        self.pyramid = pyramid
        self.to_training_scale: ToTrainingCanvas = ToTrainingCanvas(
            image_size or backbone.image_size, max(backbone.strides.values()), short_side
        )
        for layer in keras_hooks.sublayers(backbone, recursive=True):
            if freeze_norm and isinstance(layer, keras.layers.BatchNormalization):
                layer.trainable = False

    def call(self, images: tf.Tensor) -> Detections:
        return self.detect(images)

    def detect(self, images: tf.Tensor | Canvas, selection: Selection | None = None) -> Detections:
        """Finds objects in images of any size. Evaluation, prediction and export all use this.

        Args:
            images: RGB `[B, H, W, 3]` in 0..255, or what `to_training_scale` has made of them.

        Returns:
            "boxes", `[B, D, 4]` as left, top, right, bottom in the images' own pixels; "scores",
            `[B, D]`, falling; "classes", int32 `[B, D]`; "count", int32 `[B]`, after which come
            zeros and the class -1. With masks also "instance_masks", probabilities
            `[B, D, 28, 28]` that span the boxes.
        """
        canvas = images if isinstance(images, Canvas) else self.to_training_scale(images)
        maps = self._maps(canvas.images, training=False)
        size = canvas.scaled_size[:, None]
        found = _select(*self._candidates(maps, size), size, selection or Selection())
        found |= self._describe(maps, found)
        boxes = found["boxes"] / box_ops.per_corner(canvas.scale[:, None], tf.float32)
        return found | {"boxes": box_ops.clip(boxes, canvas.original_size[:, None])}

    @property
    def levels(self) -> list[str]:
        return list(self.pyramid.input)

    def anchor_boxes(self, size: Sequence[int]) -> tf.Tensor:
        """All anchors, `[A, 4]`, in an image of `size`, (height, width)."""
        strides = [2 ** int(level[1:]) for level in self.pyramid.output]
        maps = {each: tf.zeros([1, *(-(-side // each) for side in size), 1]) for each in strides}
        return tf.concat([self.anchors.on(maps[each], each) for each in strides], axis=0)

    def compile(self, optimizer: Any = "rmsprop", loss: Any = None, **options: Any) -> None:  # type: ignore[override]
        if loss is not None or options.get("metrics") or options.get("weighted_metrics"):
            raise UserError(
                "A detector has its own losses, which loss_weights can weigh, and is scored by "
                "zoo.evaluation.DetectionEvaluator. Leave loss and metrics out of `compile`."
            )
        super().compile(optimizer, **options)

    def unpack(self, batch: Any) -> tuple[Any, Any, Any]:
        images, labels, sample_weight = super().unpack(batch)
        parts = {"image": images, **labels} if isinstance(labels, Mapping) else images
        keys = ["image", "boxes", "classes", *["instance_masks"] * self.predicts_instance_masks]
        if not (isinstance(parts, Mapping) and parts.keys() >= set(keys) and sample_weight is None):
            raise UserError(
                f"A batch for {type(self).__name__} must be a dict of {', '.join(keys)}, or "
                "(images, a dict of the rest), without sample weights."
            )
        return parts["image"], Truth(*(parts[key] for key in keys[1:])), None

    def compute_losses(self, batch: Any, training: bool) -> Losses:
        images, truth, _ = self.unpack(batch)
        images = at_least_float32(images)
        maps = self._maps(self._padded(images), training, batch)
        return self._task_losses(maps, self._tidy(truth), tf.shape(images)[1:3])

    def _task_losses(self, maps: Maps, truth: Truth, size: tf.Tensor) -> Losses:
        """`size` is the images' (height, width)."""
        raise NotImplementedError

    def _candidates(self, maps: Maps, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Boxes, `[B, R, 1 or classes, 4]`, and their probabilities, `[B, R, classes]`."""
        raise NotImplementedError

    def _describe(self, maps: Maps, found: Detections) -> Detections:
        """Further outputs for the selected boxes."""
        return {}

    def _maps(self, images: tf.Tensor, training: bool, batch: Any = None) -> Maps:
        levels = self.pyramid(self._features(images, training, batch))
        return {2 ** int(level[1:]): levels[level] for level in sorted(levels)}

    def _tidy(self, truth: Truth) -> Truth:
        """Empties the boxes of padding, and adds a row of it so that there is always one."""
        dtype = tf.float64 if self.variable_dtype == "float64" else tf.float32
        boxes, classes = tf.cast(truth.boxes, dtype), tf.cast(truth.classes, tf.int32)
        tf.debugging.Assert(
            tf.reduce_all(classes < self.num_classes),
            [f"Classes count from 0 and must be below {self.num_classes}, but are", classes],
        )
        is_object = (classes >= 0) & box_ops.has_area(boxes)

        def extended(tensor: tf.Tensor, value: int = 0) -> tf.Tensor:
            margins = [(0, 0), (0, 1), *[(0, 0)] * (tensor.shape.rank - 2)]
            return tf.pad(tensor, margins, constant_values=value)

        return Truth(
            extended(tf.where(is_object[..., None], boxes, 0)),
            extended(tf.where(is_object, classes, -1), -1),
            None if truth.masks is None else extended(tf.cast(truth.masks, dtype)),
        )


def _select(
    boxes: tf.Tensor, scores: tf.Tensor, size: tf.Tensor, selection: Selection
) -> Detections:
    batch, regions, classes = ops.shape(scores)
    scores, pairs = top_k(
        tf.reshape(scores, (batch, regions * classes)),
        max(_CANDIDATES, 10 * selection.max_detections),
    )
    per_region = boxes.shape[2]
    boxes = tf.reshape(boxes, (batch, regions * per_region, 4))
    boxes = tf.gather(boxes, pairs // classes if per_region == 1 else pairs, batch_dims=1)
    boxes, labels = box_ops.clip(tf.cast(boxes, tf.float32), size), pairs % classes
    kept, scores = suppress(
        boxes,
        scores,
        labels,
        selection.max_detections,
        iou_threshold=selection.iou_threshold,
        score_threshold=selection.score_threshold,
        soft_sigma=selection.soft_nms_sigma,
    )
    is_found = scores > 0
    return {
        "boxes": tf.where(is_found[..., None], tf.gather(boxes, kept, batch_dims=1), 0),
        "scores": scores,
        "classes": tf.where(is_found, tf.gather(labels, kept, batch_dims=1), -1),
        "count": tf.reduce_sum(tf.cast(is_found, tf.int32), axis=1),
    }
