"""RetinaNet (Lin et al., 2017)."""

from collections.abc import Sequence
from typing import Any, ClassVar

from keras import ops

from zoo.engine.class_axis import ClassAxis
from zoo.engine.phase import Losses
from zoo.errors import UserError
from zoo.losses import LossTerm
from zoo.losses.detection import box_loss, focal_loss
from zoo.models.backbones.backbone import Backbone
from zoo.models.detection.anchor_detector import AnchorDetector
from zoo.models.detection.anchors import BOX_WEIGHTS, AnchorGenerator, Maps, concatenate_levels
from zoo.models.detection.detector import GroundTruth
from zoo.models.heads.anchor_heads import retinanet_head
from zoo.models.necks.fpn import feature_pyramid
from zoo.models.registry import register
from zoo.models.task import require_backbone
from zoo.ops import replicas
from zoo.ops.backend import Tensor
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.matching import match
from zoo.ops.image.instances import pair_sums
from zoo.ops.indexing import gather

_OCTAVE = (1, 2 ** (1 / 3), 2 ** (2 / 3))
_POSITIVE_IOU, _NEGATIVE_IOU = 0.5, 0.4


@register
class RetinaNet(AnchorDetector):
    """A one-stage detector on the anchors of P3 to P7. `Detector` has more arguments.

    Args:
        filters: The width of the pyramid and the head.
        depth: The convs in each of the head's two towers.
        norm: "group" adds group norm to the towers, with which they learn faster.
        anchor_scale: The side of a level's smallest anchor, in strides.
        anchor_ratios: Height over width.
        anchors_per_object: Gives every object at least so many anchors, and the weight of just so
            many. Without it, a small object teaches far less than a large one.
        alpha, gamma: The parameters of the focal loss.
    """

    export_formats = (*AnchorDetector.export_formats, "litert")
    last_layers: ClassVar = {"semantic": r"^head/logits/", "instance": r"^head/deltas/"}

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        filters: int = 256,
        depth: int = 4,
        norm: str | None = None,
        anchor_scale: float = 4.0,
        anchor_ratios: Sequence[float] = (0.5, 1.0, 2.0),
        anchors_per_object: int | None = None,
        alpha: float = 0.25,
        gamma: float = 2.0,
        **shared: Any,
    ) -> None:
        if norm not in (None, "group"):
            raise UserError(f"norm must be None or 'group', not {norm!r}: levels share the head.")
        arguments = {
            "filters": filters,
            "depth": depth,
            "norm": norm,
            "anchor_scale": anchor_scale,
            "anchor_ratios": list(anchor_ratios),
            "anchors_per_object": anchors_per_object,
            "alpha": alpha,
            "gamma": gamma,
        }
        backbone = require_backbone(backbone)
        pyramid = feature_pyramid(backbone, range(3, 8), filters, learns_extra_levels=True)
        super().__init__(num_classes, backbone, pyramid, arguments, **shared)
        self.anchors = AnchorGenerator([anchor_scale * step for step in _OCTAVE], anchor_ratios)
        self.head = retinanet_head(filters, depth, norm, self.anchors.count, num_classes)
        self._anchors_per_object = anchors_per_object
        self._alpha, self._gamma = alpha, gamma
        self.build()

    def class_axes(self) -> dict[str, ClassAxis]:
        return {self.last_layers["semantic"]: ClassAxis(repeats=self.anchors.count)}

    def _head_losses(self, maps: Maps, ground_truth: GroundTruth, size: Tensor) -> Losses:
        anchors, logits, deltas = concatenate_levels(self.anchors.run(self.head, maps))
        object_index, is_positive, is_negative = match(
            ground_truth.boxes,
            anchors,
            _POSITIVE_IOU,
            _NEGATIVE_IOU,
            keep_best=self._anchors_per_object or 1,
        )
        objects = ground_truth.of(object_index)
        class_targets = ops.one_hot(
            ops.where(is_positive, objects.classes, -1), self.num_classes, dtype=logits.dtype
        )
        positives = ops.cast(is_positive, logits.dtype)
        if self._anchors_per_object:
            own_anchors = _anchors_of_own_object(positives, object_index, ground_truth)
            positives *= self._anchors_per_object / own_anchors
        by_anchor = ops.sum(focal_loss(class_targets, logits, self._alpha, self._gamma), axis=-1)
        box_targets = box_ops.encode(objects.boxes, anchors, BOX_WEIGHTS)
        distance = box_loss(box_targets, deltas, is_positive)
        # One more over all replicas, so that a batch without objects still teaches background.
        count = ops.sum(positives) + 1 / replicas.count()
        weights = ops.where(is_negative, ops.ones_like(positives), positives)
        return {
            "class": LossTerm(ops.sum(by_anchor * weights), count),
            "bbox": LossTerm(ops.sum(distance * positives), count),
        }

    def _scored_boxes(self, maps: Maps, size: Tensor) -> tuple[Tensor, Tensor]:
        anchors, logits, deltas = concatenate_levels(self.anchors.run(self.head, maps))
        return box_ops.decode(deltas, anchors, BOX_WEIGHTS)[:, :, None], ops.sigmoid(logits)


def _anchors_of_own_object(
    positives: Tensor, object_index: Tensor, ground_truth: GroundTruth
) -> Tensor:
    """Returns how many positive anchors each anchor's object has, at least 1, as `[B, A]`."""
    shape = ops.shape(ground_truth.classes)
    counts = pair_sums(positives, ops.arange(shape[0], dtype="int32")[:, None], object_index, shape)
    return gather(ops.maximum(counts, 1), object_index, batch_dims=1)
