"""A dense, anchor-free detector: FCOS's points, with TOOD's assignment."""

import math
from typing import Any, ClassVar

from keras import ops

from zoo.engine.phase import Batch, Losses
from zoo.errors import UserError
from zoo.layers.resizing import ToFittedSize, ToTrainingCanvas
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
from zoo.ops.detection.task_aligned import Assignment, assign, points_in_boxes
from zoo.ops.indexing import gather
from zoo.ops.kernels import use_tuned_kernels
from zoo.ops.precision import at_least_float32, dtype_of

_POINTS_PER_OBJECT = 10
CANDIDATES, VOTING_IOU = 1000, 0.6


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
    resizing: ClassVar[type[ToTrainingCanvas]] = ToFittedSize
    """It pads no image to `image_size`, which would add a third to a camera's frame."""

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
        self.flip = flip
        scale = self.to_training_scale
        self.to_training_scale = self.resizing(scale.image_size, scale.stride, scale.short_side)
        # In an export, antialiasing takes longer than a light network.
        self.to_training_scale.like_pillow = isinstance(backbone, ViT)
        channels = {level: maps.shape[-1] for level, maps in pyramid.output.items()}
        logits = Branch(num_classes, math.log(prior_probability / (1 - prior_probability)))
        self.head = dense_head(channels, {"logits": logits, **self._location_branches()})
        if not self.predicts_instance_masks:  # A built model takes no further layers.
            self.build()

    @property
    def levels(self) -> list[str]:
        """The backbone's levels that the neck reads."""
        return [level for level in super().levels if level != IMAGE]

    def _features(self, images: Tensor, training: bool | None, batch: Batch = None) -> Tensors:
        features = super()._features(images, training, batch)
        return features | {IMAGE: images} if isinstance(self.backbone, ViT) else features

    def _detection_losses(
        self, features: Tensors, ground_truth: GroundTruth, size: Size, training: bool
    ) -> Losses:
        maps, truth = self._maps(features, training), _without_common_padding(ground_truth)
        points, outputs = self._run_head(maps)
        logits, located = outputs["logits"], self._locate(points, outputs)

        # A column for each object, `[B, N, P]`. Padding has no area, and so overlaps nothing.
        own_logits = gather(ops.swapaxes(logits, 1, 2), ops.maximum(truth.classes, 0), batch_dims=1)
        overlaps = self._overlaps(points, located, truth, cell=min(maps))
        assigned = assign(ops.sigmoid(own_logits), overlaps, _POINTS_PER_OBJECT)
        if truth.confidences is not None:
            assigned = assigned._replace(targets=assigned.targets * truth.confidences[..., None])

        # Binary cross-entropy, in two parts so that the targets of the background are never made.
        positives = assigned.targets * gather(own_logits, assigned.points, batch_dims=2)
        cross_entropy = ops.sum(ops.softplus(logits)) - ops.sum(positives)
        # One more over all replicas, so that a batch without objects still teaches background.
        count = ops.sum(assigned.targets) + 1 / replicas.count()
        return {
            "class": LossTerm(cross_entropy, count),
            **self._location_losses(located, truth, assigned, count),
            **self._further_losses(maps, outputs, ground_truth, training),
        }

    def _detect(self, features: Tensors, sizes: Tensor, selection: Selection) -> Tensors:
        maps = self._maps(features, training=False)
        points, outputs = self._run_head(maps)
        located, logits = self._locate(points, outputs), outputs["logits"]
        if self.flip:
            mirrored = {level: ops.flip(each, axis=2) for level, each in features.items()}
            _, others = self._run_head(self._maps(mirrored, training=False))
            width = ops.cast(min(maps) * ops.shape(maps[min(maps)])[2], dtype_of(logits))
            theirs = self._mirrored(self._locate(points, others), width)
            located = {key: ops.concatenate([located[key], theirs[key]], 1) for key in located}
            logits = ops.concatenate([logits, others["logits"]], axis=1)
        detections = self._select(located, ops.sigmoid(logits), sizes, selection)
        return self._completed(detections, maps, outputs)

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

    # A subclass overrides the methods below, to locate objects otherwise or to predict more.

    def _location_branches(self) -> dict[str, Branch]:
        """Returns the head's branches beside that of the classes."""
        return {"distances": Branch(4)}

    def _locate(self, points: Points, outputs: Tensors) -> Tensors:
        """Decodes the branches into where each point's object is: its "boxes", `[B, P, 4]`."""
        return {"boxes": points.decode_boxes(outputs["distances"])}

    def _overlaps(self, points: Points, located: Tensors, truth: GroundTruth, cell: int) -> Tensor:
        """Returns how well each point fits each object, `[B, N, P]`. Outside the object it is 0."""
        is_inside = points_in_boxes(points.centres, truth.boxes, min_side=cell)
        return ops.where(is_inside, box_ops.iou(truth.boxes, located["boxes"]), 0)

    def _location_losses(
        self, located: Tensors, truth: GroundTruth, assigned: Assignment, count: Tensor
    ) -> Losses:
        """Returns the losses of the `assigned` points, whose targets add up to `count`."""
        _, giou = box_ops.iou_and_giou(assigned.gather(located["boxes"]), truth.boxes[:, :, None])
        return {"giou": LossTerm(ops.sum(assigned.targets * (1 - giou)), count)}

    def _further_losses(
        self, maps: Maps, outputs: Tensors, truth: GroundTruth, training: bool
    ) -> Losses:
        """Returns the losses that need no assignment."""
        return {}

    def _mirrored(self, located: Tensors, width: Tensor) -> Tensors:
        """Mirrors what `_locate` has returned, in an image of that `width`."""
        left, top, right, bottom = ops.unstack(located["boxes"], axis=-1)
        return {"boxes": ops.stack([width - right, top, width - left, bottom], axis=-1)}

    def _select(
        self, located: Tensors, scores: Tensor, sizes: Tensor, selection: Selection
    ) -> Tensors:
        """Runs NMS on the points, by their `scores`, `[B, P, classes]`."""
        return select_detections(
            located["boxes"][:, :, None],
            scores,
            sizes,
            selection,
            candidates=CANDIDATES * (1 + self.flip),
            voting_iou=VOTING_IOU,
            further={key: each for key, each in located.items() if key != "boxes"},
        )

    def _completed(self, detections: Tensors, maps: Maps, outputs: Tensors) -> Tensors:
        """Adds what is predicted for the chosen boxes alone."""
        return detections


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

    def _further_losses(
        self, maps: Maps, outputs: Tensors, truth: GroundTruth, training: bool
    ) -> Losses:
        return {"mask": true_box_mask_loss(self.mask_head, _finest(maps), truth, training)}

    def _completed(self, detections: Tensors, maps: Maps, outputs: Tensors) -> Tensors:
        return with_masks(self.mask_head, _finest(maps), detections)


def _finest(maps: Maps) -> Maps:
    return {min(maps): maps[min(maps)]}


def _without_common_padding(truth: GroundTruth) -> GroundTruth:
    """On a CPU, cuts off the rows that are padding in every image."""
    if not use_tuned_kernels():
        return truth
    lengths = ops.cumsum(ops.ones_like(truth.classes), axis=1)
    used = ops.max(ops.where(truth.classes >= 0, lengths, 1))
    return truth.map(lambda part: part[:, :used])
