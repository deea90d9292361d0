"""RF-DETR (Robinson et al., 2025)."""

from collections.abc import Sequence
from typing import Any, ClassVar

from keras import ops

from zoo.engine.class_axis import ClassAxis
from zoo.engine.phase import Losses
from zoo.errors import UserError
from zoo.layers.resizing import ToStretchedCanvas
from zoo.losses.query_masks import QueryMasks
from zoo.losses.set_prediction import QueryOutputs, SigmoidClasses, set_losses
from zoo.models.backbones.backbone import Backbone
from zoo.models.backbones.dinov2 import DINOv2
from zoo.models.backbones.vit import without_neck
from zoo.models.detection.detector import Detector, GroundTruth, Selection, pad_detections
from zoo.models.detection.queries import best_pairs, masks_in_boxes
from zoo.models.heads.deformable_decoder import DeformableDecoder
from zoo.models.heads.mask_heads import RFDETRMaskHead
from zoo.models.necks.projector import LEVEL, projector
from zoo.models.registry import register
from zoo.models.task import require_backbone
from zoo.ops.backend import Size, Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.indexing import gather

_COST_WEIGHTS = {"class": 2.0, "bbox": 5.0, "giou": 2.0, "mask": 5.0, "mask_dice": 5.0}
_TAPS = 4
_MASK_STRIDE = 4
_CELLS_PER_POINT = 16


@register
class RFDETR(Detector):
    """The best cells of P4 propose boxes, and a few layers of deformable attention refine them.

    It needs no NMS. It is made for a `ViT` or a DINOv2, of which it reads four blocks, and works on
    any backbone. `Detector` has more arguments.

    >>> model = models.RFDETR(2, models.ViT(width=64, depth=1), filters=16, queries=5, groups=2)
    >>> tuple(model.detect(np.zeros((1, 40, 60, 3), "uint8"))["boxes"].shape)
    (1, 100, 4)

    Args:
        filters: The width of the neck and the decoder: a multiple of 4 and of both head counts.
        heads: The self-attention heads. Each of the `cross_heads` reads `points` points of the map.
        depth: The layers of the decoder.
        queries: The most objects that it can find in an image.
        groups: Sets of queries that each learn every object. Inference runs only the first.
        norm_epsilon: The epsilon of the norms inside the neck.
        spare_logits: Room in the class heads for a published checkpoint's unnamed rows.
        stretch: `detect` stretches images to `image_size`, as published checkpoints expect.
    """

    default_loss_weights: ClassVar = {"class": 1.0, "bbox": 5.0, "giou": 2.0}
    last_layers: ClassVar = {"semantic": r"/classifier/", "instance": r"/box_head/linear2/"}
    uses_nms = False

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        filters: int = 256,
        heads: int = 8,
        cross_heads: int = 16,
        points: int = 2,
        mlp_filters: int = 2048,
        depth: int = 3,
        queries: int = 300,
        groups: int = 13,
        dropout: float = 0.0,
        norm_epsilon: float = 1e-6,
        spare_logits: int = 0,
        stretch: bool = False,
        **shared: Any,
    ) -> None:
        sizes = {"heads": heads, "cross_heads": cross_heads, "points": points, "depth": depth}
        sizes |= {"queries": queries, "groups": groups}
        if filters % 4 or min(filters, mlp_filters, spare_logits + 1, *sizes.values()) < 1:
            raise UserError("RFDETR's sizes must be positive, and filters a multiple of 4.")
        if isinstance(backbone := require_backbone(backbone), DINOv2):
            last = backbone.depth - 1
            backbone = without_neck(backbone, range(last, -1, -max(backbone.depth // _TAPS, 1)))
        arguments = {**sizes, "filters": filters, "mlp_filters": mlp_filters, "dropout": dropout}
        arguments |= {"norm_epsilon": norm_epsilon, "spare_logits": spare_logits}
        neck = projector(backbone, filters, norm_epsilon)
        super().__init__(num_classes, backbone, neck, {**arguments, "stretch": stretch}, **shared)
        self.stretch = stretch
        if stretch:
            fitted = self.to_training_scale
            if fitted.image_size is None or fitted.short_side is not None:
                raise UserError("stretch needs an image_size, and no short_side.")
            self.to_training_scale = ToStretchedCanvas(fitted.image_size, fitted.stride)
        self.transformer = DeformableDecoder(
            filters, num_classes + spare_logits, mlp_width=mlp_filters, dropout=dropout, **sizes
        )
        if not self.predicts_instance_masks:  # A built model takes no further layers.
            self.build()

    @property
    def max_objects(self) -> int:
        """The number of queries, each of which finds at most one object."""
        return self.transformer.queries

    def class_axes(self) -> dict[str, ClassAxis]:
        return {self.last_layers["semantic"]: ClassAxis(has_others=True)}

    def predictions(self, features: Tensors, training: bool = False) -> list[QueryOutputs]:
        """Maps P4, `[B, h, w, C]`, to the proposals and then each decoder layer's prediction."""
        assert self.pyramid is not None
        memory = self.pyramid(features)[LEVEL]
        stages = self.transformer(memory, training=training)
        masks = self._masks(memory, [stage.states for stage in stages])
        return [
            QueryOutputs(SigmoidClasses(stage.logits), stage.boxes, stage_masks)
            for stage, stage_masks in zip(stages, masks, strict=True)
        ]

    def _masks(self, memory: Tensor, states: list[Tensor]) -> Sequence[QueryMasks | None]:
        return [None] * len(states)

    def _detection_losses(
        self, features: Tensors, ground_truth: GroundTruth, size: Size, training: bool
    ) -> Losses:
        layers, points = self.predictions(features, training), None
        # Where the size is not known while tracing, masks are judged at all their cells.
        if (masks := layers[-1].masks) and None not in (cells := masks.pixels.shape[1:3]):
            points = max(cells[0], cells[0] * cells[1] // _CELLS_PER_POINT)
        return set_losses(layers, self._objects(ground_truth, size), _COST_WEIGHTS, points)

    def _detect(self, features: Tensors, sizes: Tensor, selection: Selection) -> Tensors:
        (logits,), boxes, masks = self.predictions(features)[-1]
        assert boxes is not None
        canvas_size = self._canvas_size(features[LEVEL])
        boxes = ops.cast(box_ops.from_cxcywh(boxes[:, 0]), "float32")
        boxes = box_ops.clip(boxes * box_ops.per_corner(canvas_size, "float32"), sizes)
        probabilities = ops.sigmoid(logits[:, 0, :, : self.num_classes])
        probabilities = ops.where(box_ops.has_area(boxes)[..., None], probabilities, 0)  # Padding.
        scores, queries, classes = best_pairs(probabilities, selection.max_detections)
        detections = pad_detections(
            gather(boxes, queries, batch_dims=1),
            ops.where(scores > selection.score_threshold, scores, 0),
            classes,
            selection.max_detections,
        )
        if masks:
            planes = ops.moveaxis(masks.of(queries).logits(), -1, 1)
            detections["instance_masks"] = masks_in_boxes(planes, canvas_size, detections["boxes"])
        return detections

    def _canvas_size(self, features: Tensor) -> Size:
        return [side * self.backbone.strides[LEVEL] for side in ops.shape(features)[1:3]]


@register
class RFDETRSeg(RFDETR):
    """RF-DETR with a mask for each query, at a quarter of the image's size.

    Args:
        mask_mlp_filters: The width of the mask head's MLP. `RFDETR` has more arguments.
    """

    default_loss_weights: ClassVar = _COST_WEIGHTS | {"class": 5.0}
    predicts_instance_masks = True

    def __init__(
        self, num_classes: int, backbone: Backbone, *, mask_mlp_filters: int = 1024, **shared: Any
    ) -> None:
        super().__init__(num_classes, backbone, **shared)
        self.mask_mlp_filters, width = mask_mlp_filters, self.transformer.contents.shape[1]
        self.mask_head = RFDETRMaskHead(width, mask_mlp_filters, len(self.transformer.decoder))
        self.build()

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mask_mlp_filters": self.mask_mlp_filters}

    def _masks(self, memory: Tensor, states: list[Tensor]) -> list[QueryMasks]:
        batch, groups, count, width = ops.shape(states[0])
        states = [ops.reshape(state, (batch, groups * count, width)) for state in states]
        size = tuple(side // _MASK_STRIDE for side in self._canvas_size(memory))
        return self.mask_head(memory, states, size=size)
