"""Faster, Mask and Cascade R-CNN (Ren et al., 2015; He et al., 2017; Cai et al., 2018)."""

from collections.abc import Sequence
from typing import Any, ClassVar

from keras import ops

from zoo.engine.class_axis import ClassAxis
from zoo.engine.phase import Losses
from zoo.errors import UserError
from zoo.models.backbones.backbone import Backbone
from zoo.models.detection.anchor_detector import AnchorDetector
from zoo.models.detection.anchors import AnchorGenerator, Maps
from zoo.models.detection.detector import GroundTruth
from zoo.models.detection.roi_heads import Stage, classify, mask_loss, predict_masks
from zoo.models.detection.rpn import generate_proposals, proposal_losses
from zoo.models.heads.anchor_heads import proposal_head
from zoo.models.heads.region_heads import box_head, mask_head
from zoo.models.necks.fpn import feature_pyramid
from zoo.models.registry import register
from zoo.models.task import require_backbone
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.matching import Matches, sample
from zoo.ops.indexing import gather

_COARSEST_ROI_STRIDE = 32
_REGIONS_PER_POSITIVE = 4


@register
class FasterRCNN(AnchorDetector):
    """A two-stage detector: an RPN on P2 to P6 proposes regions, and a box head classifies them.

    `Detector` has more arguments.

    Args:
        filters: The width of the pyramid and the convs. The box head is four times as wide.
        anchor_scale: The side of a level's anchors, in strides.
        anchor_ratios: Height over width.
        proposals: The regions per image that pass the first stage.
        sampled_regions: How many of them an image trains on; at most a quarter are objects.
    """

    stages: ClassVar[tuple[Stage, ...]] = (Stage("rcnn", 0.5, (10, 10, 5, 5)),)
    why_losses_rise = (
        "That is normal for an R-CNN: better proposals give its second stage more objects to "
        "learn. Go by the score."
    )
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
        backbone = require_backbone(backbone)
        pyramid = feature_pyramid(backbone, range(2, 7), filters, learns_extra_levels=False)
        super().__init__(num_classes, backbone, pyramid, arguments, **shared)
        self.anchors = AnchorGenerator([anchor_scale], anchor_ratios)
        self.proposal_head = proposal_head(filters, self.anchors.count)
        # A cascade hands one box on to its next stage, so it has one for all classes.
        boxes = num_classes if len(self.stages) == 1 else 1
        self.box_heads = [box_head(filters, num_classes, boxes, s.name) for s in self.stages]
        self.mask_head = mask_head(filters, num_classes) if self.predicts_instance_masks else None
        self._proposals, self._sampled_regions = proposals, sampled_regions
        self.build()

    def class_axes(self) -> dict[str, ClassAxis]:
        return {
            self.last_layers["semantic"]: ClassAxis(has_others=True),
            "^rcnn/rcnn_deltas/": ClassAxis(width=4),  # A cascade has one box for all classes.
            "/mask_logits/": ClassAxis(),
        }

    def _head_losses(self, maps: Maps, ground_truth: GroundTruth, size: Tensor) -> Losses:
        levels = self.anchors.run(self.proposal_head, maps)
        losses = dict(proposal_losses(levels, ground_truth.boxes))

        # The objects' own boxes give the second stage positives from the first step on.
        proposals = generate_proposals(levels, size, 2 * self._proposals, self._proposals)
        regions = ops.concatenate([proposals, ground_truth.boxes], axis=1)
        positives = self._sampled_regions // _REGIONS_PER_POSITIVE
        indices, matches = sample(
            self.stages[0].match(ground_truth, regions), self._sampled_regions, positives
        )
        is_sampled = matches.is_positive | matches.is_negative
        regions = ops.where(is_sampled[..., None], gather(regions, indices, batch_dims=1), 0)

        maps = _roi_levels(maps)
        if self.mask_head is not None:
            first = Matches(*(field[:, :positives] for field in matches))
            losses["rcnn_mask"] = mask_loss(
                self.mask_head, maps, regions[:, :positives], first, ground_truth
            )
        if len(self.stages) > 1:  # Together, the stages pull on the pyramid as hard as one would.
            maps = {
                key: _scale_gradient(level, 1 / len(self.stages)) for key, level in maps.items()
            }
        for stage, head in zip(self.stages, self.box_heads, strict=True):
            logits, deltas = classify(head, maps, regions)
            losses |= stage.losses(
                logits, deltas, regions, stage.match(ground_truth, regions), ground_truth
            )
            regions = box_ops.clip(stage.refine(regions, deltas)[:, :, 0], size)
        return losses

    def _scored_boxes(self, maps: Maps, size: Tensor) -> tuple[Tensor, Tensor]:
        levels = self.anchors.run(self.proposal_head, maps)
        regions = generate_proposals(levels, size, self._proposals, self._proposals)
        probabilities = []
        for stage, head in zip(self.stages, self.box_heads, strict=True):
            logits, deltas = classify(head, _roi_levels(maps), regions)
            probabilities.append(ops.softmax(logits)[..., :-1])
            is_region = box_ops.has_area(regions)
            boxes = stage.refine(regions, deltas)
            regions = box_ops.clip(boxes[:, :, 0], size)
        return boxes, ops.where(is_region[..., None], ops.mean(ops.stack(probabilities), axis=0), 0)

    def _predict_masks(self, maps: Maps, detections: Tensors) -> Tensors:
        if self.mask_head is None:
            return {}
        return predict_masks(
            self.mask_head, _roi_levels(maps), detections["boxes"], detections["classes"]
        )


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


def _roi_levels(maps: Maps) -> Maps:
    return {stride: level for stride, level in maps.items() if stride <= _COARSEST_ROI_STRIDE}


def _scale_gradient(tensor: Tensor, factor: float) -> Tensor:
    constant = ops.stop_gradient(tensor)
    return constant + (tensor - constant) * factor
