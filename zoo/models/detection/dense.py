"""A dense, anchor-free detector: FCOS's points, with TOOD's assignment."""

import math
from typing import Any, ClassVar

from keras import ops

from zoo.engine.phase import Batch, Losses
from zoo.errors import UserError
from zoo.layers.resizing import ToFittedSize
from zoo.losses import LossTerm
from zoo.models.backbones.backbone import Backbone
from zoo.models.backbones.dinov2 import DINOv2
from zoo.models.backbones.vit import ViT, without_neck
from zoo.models.detection.anchors import Maps
from zoo.models.detection.detector import Detector, GroundTruth, Selection
from zoo.models.detection.mask_branch import true_box_mask_loss, with_masks
from zoo.models.detection.selecting import select_detections
from zoo.models.heads.dense_heads import Branch, dense_head
from zoo.models.heads.region_heads import unet_mask_head
from zoo.models.necks.unet import IMAGE, unet_pyramid
from zoo.models.registry import register
from zoo.models.task import require_backbone
from zoo.ops import replicas
from zoo.ops.backend import Size, Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.points import Points
from zoo.ops.detection.task_aligned import assign, points_in_boxes
from zoo.ops.indexing import gather
from zoo.ops.kernels import use_tuned_kernels
from zoo.ops.precision import at_least_float32, dtype_of

_POINTS_PER_OBJECT = 10
_CANDIDATES, _VOTING_IOU = 1000, 0.6


@register
class DenseDetector(Detector):
    """Each cell of P3 to P5 predicts class scores, and its distances to the edges of a box.

    It has no anchors to set: an object is learnt by the cells that already predict it best. It
    works on any backbone. Of a DINOv2 it reads three blocks. `Detector` has more arguments.

    >>> model = models.DenseDetector(2, models.ResNetMini(), filters=8, image_size=64)
    >>> tuple(model.detect(np.zeros((1, 40, 60, 3), "uint8"))["boxes"].shape)
    (1, 100, 4)

    Args:
        filters: The width of the neck, an even number. P3 has half as many.
        dropout: Drops whole channels between the backbone and the neck.
        flip: Also detects in the mirrored features, and merges the boxes. The backbone still runs
            once. The neck must have been trained on such features, as on cached crops.
        prior_probability: Each class's score at each point before training.
    """

    default_loss_weights: ClassVar = {"class": 0.5, "giou": 4.0}
    export_formats: ClassVar[tuple[str, ...]] = (*Detector.export_formats, "litert")
    takes_soft_targets = True
    last_layers: ClassVar = {"semantic": r"^head/logits_", "instance": r"^head/distances_"}

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        filters: int = 96,
        dropout: float = 0.1,
        flip: bool = False,
        prior_probability: float = 0.01,
        **shared: Any,
    ) -> None:
        if not 0 < prior_probability < 1:
            raise UserError(f"prior_probability must be between 0 and 1, not {prior_probability}.")
        if isinstance(backbone, DINOv2):
            taken = [-(-backbone.depth * quarters // 4) - 1 for quarters in (2, 3, 4)]
            backbone = without_neck(backbone, taken)
        backbone = require_backbone(backbone)
        pyramid = unet_pyramid(backbone, filters, dropout)
        arguments = {"filters": filters, "dropout": dropout, "flip": flip}
        arguments["prior_probability"] = prior_probability
        super().__init__(num_classes, backbone, pyramid, arguments, **shared)
        self.flip, self.prior_probability = flip, prior_probability
        scale = self.to_training_scale  # Padding a camera's frame to a square would add a third.
        self.to_training_scale = ToFittedSize(scale.image_size, scale.stride, scale.short_side)
        # In an export, antialiasing takes longer than a light network.
        self.to_training_scale.like_pillow = isinstance(backbone, ViT)
        channels = {level: maps.shape[-1] for level, maps in pyramid.output.items()}
        self.head = dense_head(channels, self._branches())
        if not self.predicts_instance_masks:  # A built model takes no further layers.
            self.build()

    @property
    def levels(self) -> list[str]:
        """The backbone's levels that the neck reads."""
        return [level for level in super().levels if level != IMAGE]

    def _branches(self) -> dict[str, Branch]:
        prior = math.log(self.prior_probability / (1 - self.prior_probability))
        return {"logits": Branch(self.num_classes, prior), "distances": Branch(4)}

    def _features(self, images: Tensor, training: bool | None, batch: Batch = None) -> Tensors:
        features = super()._features(images, training, batch)
        return features | {IMAGE: images} if isinstance(self.backbone, ViT) else features

    def _detection_losses(
        self, features: Tensors, ground_truth: GroundTruth, size: Size, training: bool
    ) -> Losses:
        return self._head_losses(self._maps(features, training), ground_truth, training)

    def _detect(self, features: Tensors, sizes: Tensor, selection: Selection) -> Tensors:
        maps = self._maps(features, training=False)
        boxes, scores = self._candidates(maps)
        if self.flip:
            mirrored = {level: ops.flip(each, axis=2) for level, each in features.items()}
            others, their_scores = self._candidates(self._maps(mirrored, training=False))
            width = ops.cast(min(maps) * ops.shape(maps[min(maps)])[2], others.dtype)
            left, top, right, bottom = ops.unstack(others, axis=-1)
            others = ops.stack([width - right, top, width - left, bottom], axis=-1)
            boxes = ops.concatenate([boxes, others], axis=1)
            scores = ops.concatenate([scores, their_scores], axis=1)
        count = _CANDIDATES * (1 + self.flip)
        detections = select_detections(
            boxes[:, :, None], scores, sizes, selection, candidates=count, voting_iou=_VOTING_IOU
        )
        return self._completed(detections, maps)

    def _head_losses(self, maps: Maps, ground_truth: GroundTruth, training: bool) -> Losses:
        points, outputs = self._run_head(maps)
        logits, boxes = outputs["logits"], points.decode_boxes(outputs["distances"])
        true_boxes, classes = _without_common_padding(ground_truth)

        # A column for each object, `[B, N, P]`. Padding has no area, and so overlaps nothing.
        own_logits = gather(ops.swapaxes(logits, 1, 2), ops.maximum(classes, 0), batch_dims=1)
        is_inside = points_in_boxes(points.centres, true_boxes, min_side=min(maps))
        overlaps = ops.where(is_inside, box_ops.iou(true_boxes, boxes), 0)
        assigned = assign(ops.sigmoid(own_logits), overlaps, _POINTS_PER_OBJECT)
        if (confidences := ground_truth.confidences) is not None:
            soft = assigned.targets * confidences[:, : ops.shape(classes)[1], None]
            assigned = assigned._replace(targets=soft)

        # Binary cross-entropy, in two parts so that the targets of the background are never made.
        positives = assigned.targets * gather(own_logits, assigned.points, batch_dims=2)
        cross_entropy = ops.sum(ops.softplus(logits)) - ops.sum(positives)
        _, giou = box_ops.iou_and_giou(assigned.gather(boxes), true_boxes[:, :, None])
        # One more over all replicas, so that a batch without objects still teaches background.
        count = ops.sum(assigned.targets) + 1 / replicas.count()
        return {
            "class": LossTerm(cross_entropy, count),
            "giou": LossTerm(ops.sum(assigned.targets * (1 - giou)), count),
        }

    def _candidates(self, maps: Maps) -> tuple[Tensor, Tensor]:
        """Returns each point's box, `[B, P, 4]`, and scores, `[B, P, classes]`."""
        points, outputs = self._run_head(maps)
        return points.decode_boxes(outputs["distances"]), ops.sigmoid(outputs["logits"])

    def _completed(self, detections: Tensors, maps: Maps) -> Tensors:
        """Adds what a subclass predicts for the chosen boxes alone."""
        return detections

    def _run_head(self, maps: Maps) -> tuple[Points, Tensors]:
        """Returns the P points of all levels, and each branch's `[B, P, width]`."""

        def by_point(features: Tensor) -> Tensor:
            batch, rows, columns, width = ops.shape(features)
            return ops.reshape(at_least_float32(features), (batch, rows * columns, width))

        branches = self.head(dict(zip(sorted(self.head.input), maps.values(), strict=True)))
        outputs = {
            name: ops.concatenate([by_point(levels[level]) for level in sorted(levels)], axis=1)
            for name, levels in branches.items()
        }
        return Points.on(maps, dtype_of(outputs["logits"])), outputs


@register
class DenseMaskDetector(DenseDetector):
    """`DenseDetector`, and a small U-Net that makes each box's mask from P3.

    Args:
        mask_filters: The width of that U-Net. `DenseDetector` has more arguments.
    """

    predicts_instance_masks = True
    export_formats = Detector.export_formats
    default_loss_weights: ClassVar = {**DenseDetector.default_loss_weights, "mask": 2.0}

    def __init__(
        self, num_classes: int, backbone: Backbone, *, mask_filters: int = 48, **shared: Any
    ) -> None:
        super().__init__(num_classes, backbone, **shared)
        self.mask_filters = mask_filters
        self.mask_head = unet_mask_head(self.head.input["P3"].shape[-1], mask_filters)
        self.build()

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mask_filters": self.mask_filters}

    def _head_losses(self, maps: Maps, ground_truth: GroundTruth, training: bool) -> Losses:
        masks = true_box_mask_loss(self.mask_head, _finest(maps), ground_truth, training)
        return {**super()._head_losses(maps, ground_truth, training), "mask": masks}

    def _completed(self, detections: Tensors, maps: Maps) -> Tensors:
        return with_masks(self.mask_head, _finest(maps), detections)


def _finest(maps: Maps) -> Maps:
    return {min(maps): maps[min(maps)]}


def _without_common_padding(ground_truth: GroundTruth) -> tuple[Tensor, Tensor]:
    """Returns the boxes and classes. On a CPU, it cuts off what is padding in every image."""
    boxes, classes = ground_truth.boxes, ground_truth.classes
    if not use_tuned_kernels():
        return boxes, classes
    lengths = ops.cumsum(ops.ones_like(classes), axis=1)
    used = ops.max(ops.where(classes >= 0, lengths, 1))
    return boxes[:, :used], classes[:, :used]
