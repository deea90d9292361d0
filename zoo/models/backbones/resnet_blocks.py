"""The stem and the residual blocks of the ResNets, as functions that wire a graph."""

import dataclasses
from typing import Any

import keras
from keras import KerasTensor

from zoo.layers.conv import CenteredMaxPool, conv, conv_norm
from zoo.layers.norm import normalize

_EXPANSION = 4


@dataclasses.dataclass(frozen=True)
class Block:
    """One block's settings.

    Attributes:
        entry_rate: The dilation of the conv that has the stride, or would have it if undilated.
        rate: The dilation of any 3x3 conv after that one.
    """

    name: str
    filters: int
    stride: int
    entry_rate: int
    rate: int
    norm: str


def stem(
    images: KerasTensor, filters: int, *, deep: bool, preactivation: bool, norm: str
) -> KerasTensor:
    """Adds one 7x7 or three 3x3 convs and a pool: `[B, H, W, 3]` to `[B, H/4, W/4, filters]`."""
    convs = [(filters // 2, 3), (filters // 2, 3), (filters, 3)] if deep else [(filters, 7)]
    features = images
    for number, (width, size) in enumerate(convs, 1):
        name, stride = f"stem_{number}", 2 if number == 1 else 1
        if preactivation and number == len(convs):
            features = conv(features, width, size, stride=stride, name=f"{name}_conv")
        else:
            features = conv_norm(features, width, size, stride=stride, norm=norm, name=name)
    return CenteredMaxPool(name="stem_pool")(features)


def basic(inputs: KerasTensor, block: Block) -> KerasTensor:
    """Adds a basic block, from `[B, H, W, C]` to `[B, H / stride, W / stride, filters]`."""
    features = _entry_conv(inputs, block, 1)
    return _close(inputs, features, block, 2, block.filters, 3)


def bottleneck(inputs: KerasTensor, block: Block) -> KerasTensor:
    """Adds a bottleneck, from `[B, H, W, C]` to `[B, H / stride, W / stride, 4 x filters]`."""
    features = conv_norm(inputs, block.filters, 1, norm=block.norm, name=f"{block.name}_1")
    features = _entry_conv(features, block, 2)
    return _close(inputs, features, block, 3, _EXPANSION * block.filters, 1)


def preactivated_bottleneck(inputs: KerasTensor, block: Block) -> KerasTensor:
    """Adds a ResNetV2 block, from `[B, H, W, C]` to `[B, H / stride, W / stride, 4 x filters]`."""
    name, filters = block.name, _EXPANSION * block.filters
    activated = preactivate(inputs, block.norm, f"{name}_0")
    features = conv_norm(activated, block.filters, 1, norm=block.norm, name=f"{name}_1")
    features = _entry_conv(features, block, 2)
    features = conv(features, filters, 1, name=f"{name}_3_conv")
    if inputs.shape[-1] != filters or block.stride > 1:
        inputs = conv(activated, filters, 1, stride=block.stride, name=f"{name}_shortcut_conv")
    return keras.layers.Add(name=f"{name}_add")([features, inputs])


def preactivate(features: KerasTensor, norm: str, name: str) -> KerasTensor:
    """Adds a norm and a ReLU on `[B, H, W, C]`."""
    features = normalize(features, norm, f"{name}_norm")
    return keras.layers.Activation("relu", name=f"{name}_activation")(features)


def _entry_conv(features: KerasTensor, block: Block, number: int) -> KerasTensor:
    return conv_norm(
        features,
        block.filters,
        3,
        stride=block.stride,
        rate=block.entry_rate,
        norm=block.norm,
        name=f"{block.name}_{number}",
    )


def _close(
    inputs: KerasTensor, features: KerasTensor, block: Block, number: int, filters: int, size: int
) -> KerasTensor:
    """Adds a block's last conv, the shortcut, and the activation of their sum."""
    name = block.name
    linear: dict[str, Any] = {"norm": block.norm, "activation": None}
    features = conv_norm(
        features,
        filters,
        size,
        rate=block.rate,
        start_at_zero=block.norm != "frozen",
        name=f"{name}_{number}",
        **linear,
    )
    if inputs.shape[-1] != filters or block.stride > 1:
        inputs = conv_norm(
            inputs, filters, 1, stride=block.stride, name=f"{name}_shortcut", **linear
        )
    total = keras.layers.Add(name=f"{name}_add")([features, inputs])
    return keras.layers.Activation("relu", name=f"{name}_activation")(total)
