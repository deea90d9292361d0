"""DETR (Carion et al., 2020)."""

from typing import Any, ClassVar

from keras import ops

from zoo.engine.phase import Losses
from zoo.errors import UserError
from zoo.layers.attention import MLP
from zoo.layers.resizing import ToShortSide
from zoo.losses.set_prediction import QueryOutputs, SoftmaxClasses, set_losses
from zoo.models.backbones.backbone import Backbone
from zoo.models.detection.detector import Detector, GroundTruth, Selection, pad_detections
from zoo.models.detection.mask_branch import true_box_mask_loss, with_masks
from zoo.models.heads import region_heads
from zoo.models.heads.detr_transformer import DetrTransformer
from zoo.models.heads.query_heads import QueryClassifier
from zoo.models.necks.fpn import feature_pyramid
from zoo.models.necks.unet import summed_levels
from zoo.models.registry import register
from zoo.ops.backend import Size, Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.indexing import argmax, gather, top_k
from zoo.ops.precision import at_least_float32

_MASK_DROPOUT = 0.4  # With less, the neck memorises what a few hundred objects look like.


@register
class DETR(Detector):
    """A transformer on P5, in which each of a fixed set of queries finds at most one object.

    It needs no anchors and no NMS. Unlike the other detectors it takes `image_size` for an image's
    shorter side, and pads nothing. `Detector` has more arguments.

    >>> model = models.DETR(2, models.ResNetMini(), filters=16, heads=2, depth=1, queries=5)
    >>> tuple(model.detect(np.zeros((1, 40, 60, 3), "uint8"))["boxes"].shape)
    (1, 100, 4)

    Args:
        filters: The width of the transformer, a multiple of `heads` and of 4.
        depth: The layers of the encoder, and of the decoder.
        queries: The most objects that it can find in an image.
        auxiliary_losses: Adds the losses of each earlier decoder layer, matched anew.
        spare_logits: Room in the class head for a published checkpoint's rows.
    """

    default_loss_weights: ClassVar = {"class": 1.0, "bbox": 5.0, "giou": 2.0}
    last_layers: ClassVar = {"semantic": r"^classifier/", "instance": r"^box_head/linear2/"}
    uses_nms = False

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        filters: int = 256,
        heads: int = 8,
        depth: int = 6,
        queries: int = 100,
        dropout: float = 0.1,
        auxiliary_losses: bool = True,
        spare_logits: int = 0,
        **shared: Any,
    ) -> None:
        if filters % 4 or min(filters, heads, depth, queries, spare_logits + 1) < 1:
            raise UserError("DETR's sizes must be positive, and filters a multiple of 4.")
        if shared.get("short_side") is not None:
            raise UserError("DETR's image_size is its short side. Leave short_side out.")
        arguments = {"filters": filters, "heads": heads, "depth": depth, "queries": queries}
        arguments |= {"spare_logits": spare_logits, "auxiliary_losses": auxiliary_losses}
        super().__init__(num_classes, backbone, None, {**arguments, "dropout": dropout}, **shared)
        fitted = self.to_training_scale
        takes_any_size = self.backbone.takes_any_size and not self.predicts_instance_masks
        self.to_training_scale = ToShortSide(
            fitted.image_size, 1 if takes_any_size else fitted.stride
        )
        self._level, self._auxiliary_losses = max(self.backbone.channels), auxiliary_losses
        channels = self.backbone.channels[self._level]
        self.transformer = DetrTransformer(channels, filters, heads, depth, queries, dropout)
        self.classifier = QueryClassifier(filters, num_classes, spare_logits)
        self.box_head = MLP([filters, filters, filters, 4])
        if not self.predicts_instance_masks:  # A built model takes no further layers.
            self.build()

    @property
    def max_objects(self) -> int:
        """The number of queries, each of which finds at most one object."""
        return self.transformer.queries.shape[0]

    @property
    def min_object_side(self) -> int:
        """The stride of the one level that the transformer reads."""
        return self.backbone.strides[self._level]

    def _detection_losses(
        self, features: Tensors, ground_truth: GroundTruth, size: Size, training: bool
    ) -> Losses:
        states = self.transformer(features[self._level], training=training)
        states = states if self._auxiliary_losses else states[-1:]
        layers = [
            QueryOutputs(SoftmaxClasses(classes), boxes)
            for classes, boxes in (self._heads(state[:, None]) for state in states)
        ]
        return set_losses(layers, self._objects(ground_truth, size), self.default_loss_weights)

    def _detect(self, features: Tensors, sizes: Tensor, selection: Selection) -> Tensors:
        states = self.transformer(features[self._level], training=False)
        log_probabilities, boxes = self._heads(states[-1])
        by_class = ops.cast(ops.exp(log_probabilities[..., :-1]), "float32")
        scores, kept = top_k(ops.max(by_class, axis=-1), selection.max_detections)
        fractions = ops.cast(box_ops.from_cxcywh(boxes), "float32")
        boxes = fractions * box_ops.per_corner(sizes, "float32")
        return pad_detections(
            gather(box_ops.clip(boxes, sizes), kept, batch_dims=1),
            ops.where(scores > selection.score_threshold, scores, 0),
            gather(argmax(by_class, -1), kept, batch_dims=1),
            selection.max_detections,
        )

    def _heads(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Returns log-probabilities, and boxes as centres and sides in 0..1 of the image."""
        return self.classifier(states), ops.sigmoid(at_least_float32(self.box_head(states)))


@register
class MaskDETR(DETR):
    """DETR, and a head that makes each box's mask from a neck of its own.

    That head learns from the true boxes, and in far fewer steps than one on the queries would.

    Args:
        mask_head: "rcnn" is Mask R-CNN's head on a feature pyramid. "unet" is a small U-Net on one
            map, which learns more from a few hundred images.
        mask_filters: The width of the neck and the mask head. `DETR` has more arguments.
    """

    predicts_instance_masks = True

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        mask_head: str = "rcnn",
        mask_filters: int = 64,
        **shared: Any,
    ) -> None:
        if mask_head not in ("rcnn", "unet"):
            raise UserError(f"mask_head must be 'rcnn' or 'unet', not {mask_head!r}.")
        super().__init__(num_classes, backbone, **shared)
        self._kind_of_head, self.mask_filters = mask_head, mask_filters
        if mask_head == "unet":
            self.pyramid = summed_levels(self.backbone, mask_filters, _MASK_DROPOUT)
            self.mask_head = region_heads.unet_mask_head(mask_filters, mask_filters)
        else:
            self.pyramid = feature_pyramid(
                self.backbone, range(2, 6), mask_filters, learns_extra_levels=False
            )
            self.mask_head = region_heads.mask_head(mask_filters, 1)
        self.build()

    def get_config(self) -> dict[str, Any]:
        own = {"mask_head": self._kind_of_head, "mask_filters": self.mask_filters}
        return super().get_config() | own

    def _detection_losses(
        self, features: Tensors, ground_truth: GroundTruth, size: Size, training: bool
    ) -> Losses:
        maps = self._maps(features, training)
        masks = true_box_mask_loss(self.mask_head, maps, ground_truth, training)
        return {**super()._detection_losses(features, ground_truth, size, training), "mask": masks}

    def _detect(self, features: Tensors, sizes: Tensor, selection: Selection) -> Tensors:
        detections = super()._detect(features, sizes, selection)
        return with_masks(self.mask_head, self._maps(features), detections)
