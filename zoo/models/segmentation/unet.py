"""The real-time segmenter: the dense detector's neck, and a linear layer."""

from typing import Any

import keras

from zoo.layers import CenteredConv2D
from zoo.models.backbones.backbone import Backbone
from zoo.models.necks.unet import LEVELS, unet_pyramid
from zoo.models.registry import register
from zoo.models.segmentation.segmenter import Segmenter
from zoo.models.task import require_backbone


@register
class LiteUNet(Segmenter):
    """A narrow U-Net decoder that stops at P3, whose logits are then resized to the image.

    `Segmenter` has more arguments.

    >>> model = models.LiteUNet(3, models.ResNetMini(), filters=8)
    >>> tuple(model.segment(np.zeros((1, 40, 60, 3), "uint8"))["labels"].shape)
    (1, 40, 60)

    Args:
        filters: The width of the decoder, an even number. P3 has half as many.
        dropout: Drops whole channels between the backbone and the decoder.
    """

    label_step = 2
    output_stride = 32

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        filters: int = 96,
        dropout: float = 0.1,
        **shared: Any,
    ) -> None:
        backbone = require_backbone(backbone)
        levels = backbone.feature_inputs(LEVELS)
        decoded = unet_pyramid(backbone, filters, dropout)(levels)["P3"]
        logits = CenteredConv2D(num_classes, 1, name="logits")(decoded)
        head = keras.Model(levels, {"logits": logits}, name="head")
        arguments = {"filters": filters, "dropout": dropout}
        super().__init__(num_classes, backbone, head, arguments, **shared)
