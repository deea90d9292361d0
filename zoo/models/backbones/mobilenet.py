"""MobileNets with timm's geometry and weights: the backbones of the real-time models."""

import os
from collections.abc import Sequence
from typing import ClassVar

import keras
from keras import ops

from zoo import layers
from zoo.errors import UserError
from zoo.hub.converters.timm_weights import load_mobilenet_weights
from zoo.hub.download import HubFile
from zoo.models.backbones.backbone import Backbone, image_input, standardized
from zoo.models.backbones.mobilenet_blocks import Block, Conv, Inverted, Universal
from zoo.models.backbones.weight_files import locate_weights
from zoo.models.registry import register
from zoo.ops.backend import Tensor

_LAST_CONV, _EMBEDDING = 960, 1280


class MobileNet(Backbone):
    """A network of depthwise separable convs, with the levels P2 to P5.

    >>> backbone = models.MobileNetV4ConvSmall(include_head=False)
    >>> backbone.channels
    {'P2': 32, 'P3': 64, 'P4': 96, 'P5': 128}

    Args:
        weights: None; "imagenet" (downloaded once); or the path of a timm safetensors file or a
            Keras `.weights.h5` file.
        include_head: Keeps the two wide layers after P5, which make the embedding for `pool`.
            They are half of the weights, and only a classifier uses them.
        output_stride: Only 32. A dilated MobileNet would not be fast.
        norm: "batch", "frozen" or "group".
        input_shape: The size you will train at, which a task model takes as its `image_size`.
    """

    stem_filters: ClassVar[int]
    activation: ClassVar[str]
    stages: ClassVar[Sequence[Sequence[Block]]]
    has_embedding_norm: ClassVar[bool]
    imagenet: ClassVar[HubFile]
    # Frozen, some norms multiply by over 500, and Adam's first steps wreck the features.
    pretrained_norm = "batch"
    takes_any_size = True

    def __init__(
        self,
        *,
        weights: str | os.PathLike[str] | None = None,
        include_head: bool = True,
        output_stride: int = 32,
        norm: str = "batch",
        input_shape: Sequence[int | None] = (None, None, 3),
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        kind = type(self).__name__
        if output_stride != 32:
            raise UserError(f"{kind} has an output_stride of 32, not {output_stride}.")
        weights_file = locate_weights(weights, self.imagenet, kind) if weights else None

        images = image_input(input_shape)
        stem = Conv(self.stem_filters, 3, 2, self.activation)
        features = stem.add(standardized(images), "stem", norm)
        pyramid, stride = {}, 2
        for stage, blocks in enumerate(self.stages):
            for index, block in enumerate(blocks):
                features = block.add(features, f"stage{stage}_block{index}", norm)
                stride *= block.stride
                pyramid[f"P{stride.bit_length() - 1}"] = features
        pyramid.pop("P1", None)

        arguments = {"include_head": include_head, "norm": norm, "input_shape": tuple(input_shape)}
        super().__init__(
            images,
            pyramid,
            arguments,
            outputs=self._head(features, norm) if include_head else None,
            name=name or kind.lower(),
            trainable=trainable,
        )
        self._load_weights_file(
            weights_file, lambda path: load_mobilenet_weights(self, path, len(self.stages))
        )

    def pool(self, images: Tensor, training: bool | None = None) -> Tensor:
        """Maps `[B, H, W, 3]` to the head's embedding, or without one to the mean of P5."""
        return ops.mean(self(images, training=training), axis=(1, 2))

    def embed(self, images: Tensor) -> Tensor:
        return self.pool(images, training=False)

    @property
    def pooled_channels(self) -> int:
        return self.output.shape[-1]

    def _head(self, features: keras.KerasTensor, norm: str) -> keras.KerasTensor:
        """Maps P5 to `[B, 1, 1, 1280]`."""
        last = Conv(_LAST_CONV, 1, 1, self.activation)
        features = last.add(features, f"stage{len(self.stages)}_block0", norm)
        pooled = keras.layers.GlobalAveragePooling2D(keepdims=True, name="pool")(features)
        if self.has_embedding_norm:
            return Conv(_EMBEDDING, 1, 1, self.activation).add(pooled, "head", norm)
        embed = layers.CenteredConv2D(_EMBEDDING, 1, activation=self.activation, name="head_conv")
        return embed(pooled)


@register
class MobileNetV4ConvSmall(MobileNet):
    """MobileNetV4-Conv-Small (Qin et al., 2024). `MobileNet` has the arguments.

    It has only convs and ReLU, so it converts and quantises well.
    """

    imagenet = HubFile(
        "timm/mobilenetv4_conv_small.e2400_r224_in1k", "331fb803779522b685cf942e15f914fb6741c1eb"
    )
    stem_filters, activation, has_embedding_norm = 32, "relu", True
    stages = (
        (Conv(32, 3, stride=2), Conv(32, 1)),
        (Conv(96, 3, stride=2), Conv(64, 1)),
        (
            Universal(96, 192, start=5, middle=5, stride=2),
            *[Universal(96, 192, middle=3)] * 4,
            Universal(96, 384, start=3),
        ),
        (
            Universal(128, 576, start=3, middle=3, stride=2),
            Universal(128, 512, start=5, middle=5),
            Universal(128, 512, middle=5),
            Universal(128, 384, middle=5),
            *[Universal(128, 512, middle=3)] * 2,
        ),
    )


@register
class MobileNetV3Large100(MobileNet):
    """MobileNetV3-Large at its full width (Howard et al., 2019). `MobileNet` has the arguments.

    Unlike `MobileNetV3Large`, which is KerasCV's, it takes timm's weights.
    """

    imagenet = HubFile(
        "timm/mobilenetv3_large_100.ra_in1k", "96f46a1c52932f27492dff66c72378eb99b443a7"
    )
    stem_filters, activation, has_embedding_norm = 16, "hard_swish", False
    stages = (
        (Inverted(16, 16, 3, activation="relu"),),
        (Inverted(24, 64, 3, stride=2, activation="relu"), Inverted(24, 72, 3, activation="relu")),
        (
            Inverted(40, 72, 5, stride=2, squeezed=24, activation="relu"),
            *[Inverted(40, 120, 5, squeezed=32, activation="relu")] * 2,
        ),
        (Inverted(80, 240, 3, stride=2), Inverted(80, 200, 3), *[Inverted(80, 184, 3)] * 2),
        (Inverted(112, 480, 3, squeezed=120), Inverted(112, 672, 3, squeezed=168)),
        (Inverted(160, 672, 5, stride=2, squeezed=168), *[Inverted(160, 960, 5, squeezed=240)] * 2),
    )
