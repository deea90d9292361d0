"""ResNets (v1.5) and pre-activation ResNets (V2), with timm's geometry and weights."""

import dataclasses
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

import keras

from zoo.errors import UserError
from zoo.hub.catalogue import PRETRAINED, RESNET18, RESNET50
from zoo.hub.converters.timm_weights import load_timm_weights
from zoo.hub.download import HubFile
from zoo.models.backbones import resnet_blocks as blocks
from zoo.models.backbones.backbone import Backbone, image_input, standardized
from zoo.models.backbones.weight_files import locate_weights
from zoo.models.registry import register
from zoo.ops.image.colors import IMAGENET_STATISTICS

_OUTPUT_STRIDES: dict[tuple[int, ...], int] = {(1, 1, 1, 1): 32, (1, 1, 1, 2): 16, (1, 1, 2, 4): 8}
_V2_STATISTICS = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)


@dataclasses.dataclass(frozen=True)
class Layout:
    """A variant's blocks, and its ImageNet weights for each stem."""

    block: Callable[[keras.KerasTensor, blocks.Block], keras.KerasTensor]
    depths: tuple[int, int, int, int]
    imagenet: HubFile | None = None
    deep_stem_imagenet: HubFile | None = None
    width: int = 64


class ResNet(Backbone):
    """A residual network with the levels P2 to P5.

    >>> backbone = models.ResNetMini(output_stride=16)
    >>> tuple(backbone.features(np.zeros((1, 64, 96, 3), "float32"))["P5"].shape)
    (1, 4, 6, 128)

    Args:
        weights: None; "imagenet", or a pretrained model with this backbone, as
            "detr_resnet50_coco" (downloaded once); or the path of a timm safetensors file or a
            Keras `.weights.h5` file.
        output_stride: 32 (the default), or 16 or 8 with the last one or two stages dilated.
        multi_grid: A factor on the atrous rate for each block of the last stage, as (1, 2, 4).
        deep_stem: Three 3x3 convs in place of the first, 7x7 one.
        norm: "batch", "frozen" or "group".
        recompute: Saves memory in training, by running each block again in the backward pass. It
            applies to `features`, which task models use, and not to a plain call.
        input_shape: The size you will train at, which a task model takes as its `image_size`.
        include_rescaling: False for images in 0..1 instead of 0..255.
        stackwise_dilations: KerasCV's way to say `output_stride`: [1, 1, 1, 2] is 16.
        include_top: Makes a plain call return `num_classes` scores, through
            `classifier_activation`; with other classes than timm's file has, the top starts at
            random. Otherwise it returns P5, after any `pooling` ("avg", "max").
    """

    layout: ClassVar[Layout]
    dense_output_stride = 16
    takes_any_size = True

    def __init__(
        self,
        *,
        weights: str | os.PathLike[str] | None = None,
        output_stride: int | None = None,
        multi_grid: Sequence[int] | None = None,
        deep_stem: bool = False,
        norm: str = "batch",
        recompute: bool = False,
        input_shape: Sequence[int | None] = (None, None, 3),
        include_rescaling: bool = True,
        stackwise_dilations: Sequence[int] | None = None,
        include_top: bool = False,
        num_classes: int | None = None,
        classifier_activation: str | None = "softmax",
        pooling: str | None = None,
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        if recompute and (include_top or pooling):
            raise UserError("recompute is for a task model's backbone, without a top or pooling.")
        layout = self.layout
        output_stride = _resolve_output_stride(output_stride, stackwise_dilations)
        imagenet = layout.deep_stem_imagenet if deep_stem else layout.imagenet
        weights_file = locate_weights(weights, imagenet, type(self).__name__) if weights else None

        is_v2 = layout.block is blocks.preactivated_bottleneck
        images = image_input(input_shape)
        statistics = _V2_STATISTICS if is_v2 else IMAGENET_STATISTICS
        features = standardized(images, statistics, white=255 if include_rescaling else 1)
        features = blocks.stem(
            features, layout.width, deep=deep_stem, preactivation=is_v2, norm=norm
        )
        pyramid, maps = {}, [features]
        for level, block in _plan_blocks(layout, output_stride, multi_grid, norm):
            features = pyramid[level] = layout.block(features, block)
            maps.append(features)
        if is_v2:
            features = maps[-1] = pyramid["P5"] = blocks.preactivate(features, norm, "final")

        top = {
            "include_top": include_top,
            "num_classes": num_classes,
            "classifier_activation": classifier_activation,
            "pooling": pooling,
        }
        arguments = {
            "output_stride": output_stride,
            "multi_grid": multi_grid,
            "deep_stem": deep_stem,
            "norm": norm,
            "recompute": recompute,
            "input_shape": tuple(input_shape),
            "include_rescaling": include_rescaling,
            **top,
        }
        super().__init__(
            images,
            pyramid,
            arguments,
            outputs=_top(features, include_top, num_classes, classifier_activation, pooling),
            output_stride=output_stride,
            recompute_between=maps if recompute else (),
            name=name or type(self).__name__.lower(),
            trainable=trainable,
        )
        prefix = record.prefix if (record := PRETRAINED.get(str(weights))) else ""
        kind = {"preactivation": is_v2, "deep_stem": deep_stem}
        self._load_weights_file(
            weights_file, lambda path: load_timm_weights(self, path, prefix=prefix, **kind)
        )


def _resolve_output_stride(output_stride: int | None, dilations: Sequence[int] | None) -> int:
    if dilations is not None:
        implied = _OUTPUT_STRIDES.get(tuple(dilations))
        if implied is None or output_stride not in (None, implied):
            raise UserError(
                "stackwise_dilations must be [1, 1, 1, 1], [1, 1, 1, 2] or [1, 1, 2, 4], for an "
                f"output_stride of 32, 16 or 8. Got {list(dilations)} and {output_stride}."
            )
        return implied
    if output_stride not in (None, 8, 16, 32):
        raise UserError(f"output_stride must be 8, 16 or 32, not {output_stride!r}.")
    return output_stride or 32


def _plan_blocks(
    layout: Layout, output_stride: int, multi_grid: Sequence[int] | None, norm: str
) -> Iterator[tuple[str, blocks.Block]]:
    """Yields each block with its level. Past `output_stride`, dilation takes a stride's place."""
    if multi_grid is not None and (len(multi_grid) != layout.depths[-1] or output_stride == 32):
        raise UserError(
            f"multi_grid needs an output_stride of 16 or 8, and a factor for each of the last "
            f"stage's {layout.depths[-1]} blocks. Got {output_stride} and {list(multi_grid)}."
        )
    previous_rate = 1
    for stage, depth in enumerate(layout.depths, 1):
        stage_rate = math.ceil(2 ** (stage + 1) / output_stride)
        for index in range(depth):
            entry_rate, rate = previous_rate, stage_rate
            if multi_grid is not None and stage == len(layout.depths):
                entry_rate = rate = stage_rate * multi_grid[index]
            stride = 2 if index == 0 and stage > 1 and stage_rate == 1 else 1
            name, filters = f"stage{stage}_block{index + 1}", layout.width * 2 ** (stage - 1)
            yield f"P{stage + 1}", blocks.Block(name, filters, stride, entry_rate, rate, norm)
            previous_rate = stage_rate


def _top(
    features: keras.KerasTensor,
    classify: bool,
    num_classes: int | None,
    activation: str | None,
    pooling: str | None,
) -> keras.KerasTensor:
    if classify:
        if pooling is not None:
            raise UserError("pooling is for include_top=False. A classifier always averages.")
        pooled = keras.layers.GlobalAveragePooling2D(name="pool")(features)
        return keras.layers.Dense(num_classes or 1000, activation, name="classifier")(pooled)
    if num_classes is not None:
        raise UserError("A backbone's num_classes is for include_top=True. Give it to the model.")
    if pooling is None:
        return features
    poolings = {"avg": keras.layers.GlobalAveragePooling2D, "max": keras.layers.GlobalMaxPooling2D}
    if pooling not in poolings:
        raise UserError(f"pooling must be None, 'avg' or 'max', not {pooling!r}.")
    return poolings[pooling](name="pool")(features)


def _timm(name: str, revision: str = "main") -> HubFile:
    """Names a timm checkpoint. One without a tested commit follows the main branch."""
    return HubFile(f"timm/{name}", revision)


@register
class ResNetMini(ResNet):
    """A narrow ResNet that learns from scratch in minutes on a CPU. It has no ImageNet weights."""

    layout = Layout(blocks.basic, (1, 1, 1, 1), width=16)
    dense_output_stride = 8


@register
class ResNet18(ResNet):
    """ResNet-18 (He et al., 2015). `ResNet` has the arguments."""

    layout = Layout(blocks.basic, (2, 2, 2, 2), RESNET18)


@register
class ResNet34(ResNet):
    """ResNet-34 (He et al., 2015). `ResNet` has the arguments."""

    layout = Layout(
        blocks.basic,
        (3, 4, 6, 3),
        _timm("resnet34.a1_in1k", "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf"),
    )


@register
class ResNet50(ResNet):
    """ResNet-50 (He et al., 2015). `ResNet` has the arguments."""

    layout = Layout(blocks.bottleneck, (3, 4, 6, 3), RESNET50, _timm("resnet50c.gluon_in1k"))


@register
class ResNet101(ResNet):
    """ResNet-101 (He et al., 2015). `ResNet` has the arguments."""

    layout = Layout(
        blocks.bottleneck, (3, 4, 23, 3), _timm("resnet101.a1_in1k"), _timm("resnet101c.gluon_in1k")
    )


@register
class ResNet152(ResNet):
    """ResNet-152 (He et al., 2015). `ResNet` has the arguments."""

    layout = Layout(
        blocks.bottleneck, (3, 8, 36, 3), _timm("resnet152.a1_in1k"), _timm("resnet152c.gluon_in1k")
    )


@register
class ResNet50V2(ResNet):
    """Pre-activation ResNet-50 (He et al., 2016). `ResNet` has the arguments."""

    layout = Layout(blocks.preactivated_bottleneck, (3, 4, 6, 3), _timm("resnetv2_50.a1h_in1k"))


@register
class ResNet101V2(ResNet):
    """Pre-activation ResNet-101 (He et al., 2016). `ResNet` has the arguments."""

    layout = Layout(blocks.preactivated_bottleneck, (3, 4, 23, 3), _timm("resnetv2_101.a1h_in1k"))
