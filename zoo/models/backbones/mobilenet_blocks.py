"""The blocks of MobileNets. Each adds itself to a functional graph, on `[B, H, W, C]`."""

import dataclasses

import keras
from keras import KerasTensor

from zoo import layers
from zoo.layers.conv import depthwise_norm


@dataclasses.dataclass(frozen=True)
class Conv:
    """A conv, a norm and an activation."""

    filters: int
    kernel_size: int
    stride: int = 1
    activation: str | None = "relu"

    def add(self, features: KerasTensor, name: str, norm: str) -> KerasTensor:
        """Returns `[B, H / stride, W / stride, filters]`."""
        return layers.conv_norm(features, **dataclasses.asdict(self), name=name, norm=norm)


@dataclasses.dataclass(frozen=True)
class Universal:
    """MobileNetV4's universal inverted bottleneck: two 1x1 convs, and up to two depthwise ones.

    Attributes:
        expanded: The channels between the 1x1 convs.
        start: The kernel size of the depthwise conv before them, if there is one.
        middle: That of the depthwise conv between them, which has the stride.
    """

    filters: int
    expanded: int
    start: int | None = None
    middle: int | None = None
    stride: int = 1

    def add(self, inputs: KerasTensor, name: str, norm: str) -> KerasTensor:
        """Returns `[B, H / stride, W / stride, filters]`."""
        features = inputs
        if self.start:
            features = depthwise_norm(
                features, self.start, name=f"{name}_start", norm=norm, activation=None
            )
        features = Conv(self.expanded, 1).add(features, f"{name}_expand", norm)
        if self.middle:
            features = depthwise_norm(
                features, self.middle, name=f"{name}_middle", stride=self.stride, norm=norm
            )
        return _projected(self, inputs, features, name, norm)


@dataclasses.dataclass(frozen=True)
class Inverted:
    """MobileNetV3's inverted residual: a depthwise conv between two 1x1 convs.

    Attributes:
        expanded: The depthwise conv's channels. If the input has as many, it is not expanded.
        squeezed: The inner channels of a squeeze-and-excitation, if the block has one.
    """

    filters: int
    expanded: int
    kernel_size: int
    stride: int = 1
    squeezed: int | None = None
    activation: str = "hard_swish"

    def add(self, inputs: KerasTensor, name: str, norm: str) -> KerasTensor:
        """Returns `[B, H / stride, W / stride, filters]`."""
        features = inputs
        if self.expanded != inputs.shape[-1]:
            expand = Conv(self.expanded, 1, activation=self.activation)
            features = expand.add(features, f"{name}_expand", norm)
        features = depthwise_norm(
            features,
            self.kernel_size,
            name=f"{name}_depthwise",
            stride=self.stride,
            norm=norm,
            activation=self.activation,
        )
        if self.squeezed:
            features = _squeeze_and_excite(features, self.squeezed, name)
        return _projected(self, inputs, features, name, norm)


Block = Conv | Universal | Inverted


def _projected(
    block: Block, inputs: KerasTensor, features: KerasTensor, name: str, norm: str
) -> KerasTensor:
    """Ends a bottleneck with a linear 1x1 conv, and adds its input if the shape allows."""
    features = Conv(block.filters, 1, activation=None).add(features, f"{name}_project", norm)
    if block.stride > 1 or inputs.shape[-1] != block.filters:
        return features
    return keras.layers.Add(name=f"{name}_sum")([inputs, features])


def _squeeze_and_excite(features: KerasTensor, squeezed: int, name: str) -> KerasTensor:
    gates = keras.layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}_pool")(features)
    gates = layers.CenteredConv2D(squeezed, 1, activation="relu", name=f"{name}_squeeze")(gates)
    # The gates begin mostly open. A bias of 0 would be dropped in export, on which tf2onnx fails.
    opening = {"activation": "hard_sigmoid", "bias_initializer": "ones"}
    gates = layers.CenteredConv2D(features.shape[-1], 1, **opening, name=f"{name}_excite")(gates)
    return keras.layers.Multiply(name=f"{name}_gated")([features, gates])
