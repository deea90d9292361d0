"""EoMT as a detector with masks."""

from typing import Any

from keras import ops

from zoo.engine.phase import Batch, Losses
from zoo.layers.resizing import ToBlackCanvas
from zoo.models.backbones.backbone import Backbone
from zoo.models.detection.detector import Detector, GroundTruth, Selection, pad_detections
from zoo.models.detection.queries import best_pairs, masks_in_boxes
from zoo.models.eomt.base import EoMTBase, class_probabilities
from zoo.models.registry import register
from zoo.ops.backend import Size, Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.image.resizing import resize, size_of
from zoo.ops.indexing import gather, top_k


@register
class InstanceEoMT(EoMTBase, Detector):
    """EoMT for instance segmentation, with boxes from masks. `zoo detection` calls it `EoMT`.

    A score is the class's probability times the mean of the mask's, where that is over a half.
    `EoMTBase` and `Detector` have the arguments.

    >>> model = models.InstanceEoMT(2, models.ViT(width=64, depth=3), queries=5)
    >>> tuple(model.detect(np.zeros((1, 40, 60, 3), "uint8"))["instance_masks"].shape)
    (1, 100, 112, 112)
    """

    predicts_instance_masks = True
    uses_nms = False

    def __init__(self, num_classes: int, backbone: Backbone, **shared: Any) -> None:
        super().__init__(num_classes, backbone, None, {}, **shared)
        if self.square:
            resizer = self.to_training_scale
            self.to_training_scale = ToBlackCanvas(
                resizer.image_size, resizer.stride, resizer.short_side
            )
        self.build()

    @property
    def max_objects(self) -> int:
        """The number of queries, each of which finds at most one object."""
        return self.queries.shape[0]

    def _features(self, images: Tensor, training: bool | None, batch: Batch = None) -> Tensors:
        return {"layers": self.predictions(images, training, batch), "size": size_of(images)}

    def _detection_losses(
        self, features: Tensors, ground_truth: GroundTruth, size: Size, training: bool
    ) -> Losses:
        return self._set_losses(features["layers"], self._objects(ground_truth, size))

    def _detect(self, features: Tensors, sizes: Tensor, selection: Selection) -> Tensors:
        predicted, canvas_size = features["layers"][-1], features["size"]
        probabilities = class_probabilities(predicted)[..., :-1]
        scores, queries, classes = best_pairs(probabilities, selection.max_detections)
        logits = ops.cast(ops.moveaxis(predicted.masks.of(queries).logits(), -1, 1), "float32")

        # Only the image's part of the canvas counts.
        on_rows, on_columns = (
            (ops.cast(ops.arange(cells), "float32") / ops.cast(cells, "float32"))
            < sizes[..., axis, None] / ops.cast(canvas_size[axis], "float32")
            for axis, cells in enumerate(ops.shape(logits)[2:])
        )
        logits = ops.where(on_rows[..., None] & on_columns[:, :, None], logits, -ops.abs(logits))
        is_inside = ops.cast(logits > 0, "float32")
        areas = ops.maximum(ops.sum(is_inside, axis=(2, 3)), 1)
        scores *= ops.sum(ops.sigmoid(logits) * is_inside, axis=(2, 3)) / areas
        top, bottom = _extent(ops.max(logits, axis=3), canvas_size[0])
        left, right = _extent(ops.max(logits, axis=2), canvas_size[1])
        boxes = box_ops.clip(ops.stack([left, top, right, bottom], axis=-1), sizes)

        is_kept = (scores > selection.score_threshold) & box_ops.has_area(boxes)
        scores, order = top_k(ops.where(is_kept, scores, 0), selection.max_detections)
        boxes, classes, logits = (gather(x, order, 1) for x in (boxes, classes, logits))
        detections = pad_detections(boxes, scores, classes, selection.max_detections)
        return detections | {
            "instance_masks": masks_in_boxes(logits, canvas_size, detections["boxes"])
        }


def _extent(profiles: Tensor, length: int | Tensor) -> tuple[Tensor, Tensor]:
    """Returns where `[B, D, cells]`, resized to `length` pixels, starts and stops being above 0."""
    is_inside = resize(profiles[..., None], (ops.shape(profiles)[1], length))[..., 0] > 0
    pixels = ops.cast(ops.arange(length), "float32")
    return (
        ops.min(ops.where(is_inside, pixels, ops.cast(length, "float32")), axis=-1),
        ops.max(ops.where(is_inside, pixels + 1, 0), axis=-1),
    )
