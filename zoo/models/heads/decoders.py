"""The parts of a segmentation head that follow ASPP, on symbolic `[B, h, w, C]` maps."""

from typing import Any

import keras

from zoo import layers
from zoo.layers.norm import normalize
from zoo.layers.resizing import ResizeLike


def refine(context: Any, detail: Any, filters: int, detail_filters: int, *, norm: str) -> Any:
    """Upsamples `context` to the size of a shallower map, and sharpens it with that map."""
    features = join(context, detail, detail_filters, norm=norm, name="decoder")
    for name in "decoder1", "decoder2":
        features = separable(features, filters, 3, norm=norm, name=name)
    return features


def auxiliary(features: Any, filters: int, *, norm: str) -> Any:
    features = layers.conv_norm(features, filters, 3, norm=norm, name="auxiliary")
    return layers.Dropout(0.1, name="auxiliary_dropout")(features)


def join(context: Any, detail: Any, detail_filters: int, *, norm: str, name: str) -> Any:
    """Upsamples `context`, and sets a few channels of the shallower map `detail` beside it."""
    detail = layers.conv_norm(detail, detail_filters, 1, norm=norm, name=f"{name}_detail")
    context = ResizeLike(name=f"{name}_upsample")([context, detail])
    return keras.layers.Concatenate(name=f"{name}_join")([context, detail])


def separable(features: Any, filters: int, kernel_size: int, *, norm: str, name: str) -> Any:
    features = keras.layers.DepthwiseConv2D(
        kernel_size, padding="same", use_bias=False, name=f"{name}_depthwise_conv"
    )(features)
    features = normalize(features, norm, f"{name}_depthwise_norm")
    features = keras.layers.Activation("relu", name=f"{name}_depthwise_activation")(features)
    return layers.conv_norm(features, filters, 1, norm=norm, name=f"{name}_pointwise")
