"""A head with few weights, for a strong backbone and few labels."""

from typing import Any

import keras

from zoo.layers import CenteredConv2D
from zoo.layers.guided import GuidedUpsampling
from zoo.models.backbones.backbone import Backbone
from zoo.models.registry import register
from zoo.models.segmentation.segmenter import Segmenter
from zoo.models.task import require_backbone


@register
class LightSegmenter(Segmenter):
    """Classifies each cell of P5 by a linear layer, and upsamples along the edges of P2.

    The upsampling knows no classes, so every labelled edge teaches it. See `Segmenter` for the
    other arguments.

    Args:
        guide_filters: The channels in which P2's pixels are compared.
    """

    label_step = 4

    def __init__(
        self, num_classes: int, backbone: Backbone, *, guide_filters: int = 16, **shared: Any
    ) -> None:
        backbone = require_backbone(backbone)
        levels = backbone.feature_inputs(["P2", "P5"])
        coarse = CenteredConv2D(num_classes, 1, name="logits")(levels["P5"])
        guide = CenteredConv2D(guide_filters, 1, use_bias=False, name="guide")(levels["P2"])
        zoom = backbone.strides["P5"] // backbone.strides["P2"]
        logits = GuidedUpsampling(zoom, name="upsampling")([coarse, guide])
        head = keras.Model(levels, {"logits": logits}, name="head")
        super().__init__(num_classes, backbone, head, {"guide_filters": guide_filters}, **shared)
