"""Faster, Mask and Cascade R-CNN (Ren et al., 2015; He et al., 2017; Cai et al., 2018)."""

from collections.abc import Sequence
from typing import Any, ClassVar

import tensorflow as tf

from zoo.engine.phase import Losses
from zoo.errors import UserError
from zoo.models.backbones.backbone import Backbone
from zoo.models.detection.anchored import AnchorShapes
from zoo.models.detection.detector import Detections, Detector, Maps, Truth
from zoo.models.detection.proposals import proposal_losses, propose
from zoo.models.detection.regions import Stage, classify, mask_logits, mask_loss
from zoo.models.heads.anchor_heads import proposal_head
from zoo.models.heads.fpn import feature_pyramid
from zoo.models.heads.region_heads import box_head, mask_head
from zoo.models.registry import register
from zoo.models.task import require_backbone
from zoo.ops import boxes as box_ops
from zoo.ops.matching import Matches, sample

_COARSEST_CROPPED_STRIDE = 32
_REGIONS_PER_POSITIVE = 4


@register
class FasterRCNN(Detector):
    """Two stages: P2 to P6 propose regions, and a head on each region's features names it.

    `Detector` has more arguments.

    Args:
        filters: The width of the pyramid and the convs. The box head is four times as wide.
        anchor_scale: The side of a level's anchors, in strides.
        anchor_ratios: Height over width.
        proposals: The regions per image that pass the first stage.
        sampled_regions: How many of them an image trains on; at most a quarter are objects.
    """

    stages: ClassVar[tuple[Stage, ...]] = (Stage("rcnn", 0.5, (10, 10, 5, 5)),)
    last_layers: ClassVar = {
        "semantic": r"^rcnn\d?/.*_logits/",
        "instance": r"^rcnn\d?/.*_deltas/|/mask_logits/",
    }

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        filters: int = 256,
        anchor_scale: float = 8.0,
        anchor_ratios: Sequence[float] = (0.5, 1.0, 2.0),
        proposals: int = 1000,
        sampled_regions: int = 512,
        **shared: Any,
    ) -> None:
        if proposals < 1 or sampled_regions < _REGIONS_PER_POSITIVE:
            raise UserError("proposals must be at least 1, and sampled_regions at least 4.")
        arguments = {
            "filters": filters,
            "anchor_scale": anchor_scale,
            "anchor_ratios": list(anchor_ratios),
            "proposals": proposals,
            "sampled_regions": sampled_regions,
        }
        pyramid = feature_pyramid(
            require_backbone(backbone), range(2, 7), filters, learns_extra_levels=False
        )
        super().__init__(num_classes, backbone, pyramid, arguments, **shared)
        self.anchors = AnchorShapes([anchor_scale], anchor_ratios)
        self.proposal_head = proposal_head(filters, self.anchors.count)
        # A cascade hands one box on to its next stage, so it has one for all classes.
        boxes = num_classes if len(self.stages) == 1 else 1
        self.box_heads = [box_head(filters, num_classes, boxes, each.name) for each in self.stages]
        self.mask_head = mask_head(filters, num_classes) if self.predicts_instance_masks else None
        self._proposals, self._sampled_regions = proposals, sampled_regions
        self.build()

    def _task_losses(self, maps: Maps, truth: Truth, size: tf.Tensor) -> Losses:
        levels = self.anchors.run(self.proposal_head, maps)
        losses = dict(proposal_losses(levels, truth.boxes))

        # The objects' own boxes give the second stage positives from the first step on.
        proposals = propose(levels, size, 2 * self._proposals, self._proposals)
        regions = tf.concat([proposals, truth.boxes], axis=1)
        positives = self._sampled_regions // _REGIONS_PER_POSITIVE
        indices, matches = sample(
            self.stages[0].match(truth, regions), self._sampled_regions, positives
        )
        is_sampled = matches.is_positive | matches.is_negative
        regions = tf.where(is_sampled[..., None], tf.gather(regions, indices, batch_dims=1), 0)

        maps = _croppable(maps)
        if self.mask_head is not None:
            first = Matches(*(each[:, :positives] for each in matches))
            losses["rcnn_mask"] = mask_loss(
                self.mask_head, maps, regions[:, :positives], first, truth
            )
        if len(self.stages) > 1:  # Together, the stages pull on the pyramid as hard as one would.
            maps = {key: _scale_gradient(each, 1 / len(self.stages)) for key, each in maps.items()}
        for stage, head in zip(self.stages, self.box_heads, strict=True):
            logits, deltas = classify(head, maps, regions)
            losses |= stage.losses(logits, deltas, regions, stage.match(truth, regions), truth)
            regions = box_ops.clip(stage.refine(regions, deltas)[:, :, 0], size)
        return losses

    def _candidates(self, maps: Maps, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        levels = self.anchors.run(self.proposal_head, maps)
        regions = propose(levels, size, self._proposals, self._proposals)
        probabilities = []
        for stage, head in zip(self.stages, self.box_heads, strict=True):
            logits, deltas = classify(head, _croppable(maps), regions)
            probabilities.append(tf.nn.softmax(logits)[..., :-1])
            is_region = box_ops.has_area(regions)
            boxes = stage.refine(regions, deltas)
            regions = box_ops.clip(boxes[:, :, 0], size)
        return boxes, tf.where(is_region[..., None], tf.reduce_mean(probabilities, axis=0), 0)

    def _describe(self, maps: Maps, found: Detections) -> Detections:
        if self.mask_head is None:
            return {}
        logits = mask_logits(self.mask_head, _croppable(maps), found["boxes"], found["classes"])
        is_found = found["classes"][..., None, None] >= 0
        return {"instance_masks": tf.where(is_found, tf.sigmoid(logits), 0)}


@register
class MaskRCNN(FasterRCNN):
    """Faster R-CNN with a head that draws a 28x28 mask in each box."""

    predicts_instance_masks = True


@register
class CascadeRCNN(FasterRCNN):
    """Faster R-CNN with three box heads, each stricter than the one whose boxes it takes."""

    stages = (
        Stage("rcnn1", 0.5, (10, 10, 5, 5)),
        Stage("rcnn2", 0.6, (20, 20, 10, 10)),
        Stage("rcnn3", 0.7, (30, 30, 15, 15)),
    )


@register
class CascadeMaskRCNN(CascadeRCNN):
    """Cascade R-CNN with Mask R-CNN's mask head."""

    predicts_instance_masks = True


def _croppable(maps: Maps) -> Maps:
    return {stride: each for stride, each in maps.items() if stride <= _COARSEST_CROPPED_STRIDE}


def _scale_gradient(tensor: tf.Tensor, factor: float) -> tf.Tensor:
    constant = tf.stop_gradient(tensor)
    return constant + (tensor - constant) * factor
