"""DeepLabV3 and DeepLabV3+ (Chen et al., 2017 and 2018)."""

from collections.abc import Sequence
from typing import ClassVar

import keras
from keras.layers import Conv2D

from zoo.layers import conv_norm
from zoo.models.backbones.backbone import Backbone
from zoo.models.heads import aspp, decoders
from zoo.models.registry import register
from zoo.models.segmentation.segmenter import Segmenter
from zoo.models.task import require_backbone
from zoo.ops.backend import Tensor, Tensors


class DeepLab(Segmenter):
    """ASPP on the backbone's deepest level, then a decoder. See `Segmenter` for other arguments.

    Args:
        filters: The width of ASPP and the decoder.
        atrous_rates: By default 6, 12 and 18 at output stride 16, scaled for other strides.
        dropout: The dropout rate after ASPP.
        auxiliary_head: Adds a second classifier on P4, for training only.
        norm: "batch" or "group". By default batch norm, unless the backbone has group norm.
    """

    decoder_levels: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        filters: int = 256,
        atrous_rates: Sequence[int] | None = None,
        dropout: float = 0.1,
        auxiliary_head: bool = False,
        norm: str | None = None,
        class_names: Sequence[str] | None = None,
        image_size: int | Sequence[int] | None = None,
        activation: str | None = "softmax",
        name: str | None = None,
    ) -> None:
        backbone = require_backbone(backbone)
        levels = backbone.feature_inputs([*self.decoder_levels, *["P4"] * auxiliary_head, "P5"])
        norm = norm or ("group" if backbone.norm == "group" else "batch")
        rates = list(atrous_rates or aspp.default_rates(backbone.strides["P5"]))

        context = aspp.aspp(levels["P5"], filters, rates, dropout=dropout, norm=norm)
        features = self._decode(context, levels, filters, norm)
        outputs = {"logits": Conv2D(num_classes, 1, name="logits")(features)}
        if auxiliary_head:
            side = decoders.auxiliary(levels["P4"], filters, norm=norm)
            outputs["auxiliary"] = Conv2D(num_classes, 1, name="auxiliary_logits")(side)

        arguments = {
            "filters": filters,
            "atrous_rates": rates,
            "dropout": dropout,
            "auxiliary_head": auxiliary_head,
            "norm": norm,
        }
        super().__init__(
            num_classes,
            backbone,
            keras.Model(levels, outputs, name="head"),
            arguments,
            class_names=class_names,
            image_size=image_size,
            activation=activation,
            name=name,
        )

    def _decode(self, context: Tensor, levels: Tensors, filters: int, norm: str) -> Tensor:
        raise NotImplementedError


@register
class DeepLabV3(DeepLab):
    """ASPP, one 3x3 conv and logits at the backbone's output stride."""

    def _decode(self, context: Tensor, levels: Tensors, filters: int, norm: str) -> Tensor:
        return conv_norm(context, filters, 3, norm=norm, name="decoder")


@register
class DeepLabV3Plus(DeepLab):
    """ASPP and a decoder that restores detail from P2, for logits at stride 4."""

    decoder_levels = ("P2",)

    def _decode(self, context: Tensor, levels: Tensors, filters: int, norm: str) -> Tensor:
        return decoders.refine(context, levels["P2"], filters, detail_filters=48, norm=norm)
