"""The parts of a segmentation head that follow ASPP, on symbolic `[B, h, w, C]` maps."""

from typing import Any

import keras

from zoo import layers
from zoo.layers.norm import normalize
from zoo.layers.resizing import ResizeLike


def refine(context: Any, detail: Any, filters: int, detail_filters: int, *, norm: str) -> Any:
    """Upsamples `context` to the size of a shallower map, and sharpens it with that map."""
    detail = layers.conv_norm(detail, detail_filters, 1, norm=norm, name="decoder_detail")
    context = ResizeLike(name="decoder_upsample")([context, detail])
    features = keras.layers.Concatenate(name="decoder_join")([context, detail])
    for name in "decoder1", "decoder2":
        features = _separable(features, filters, norm=norm, name=name)
    return features


def auxiliary(features: Any, filters: int, *, norm: str) -> Any:
    features = layers.conv_norm(features, filters, 3, norm=norm, name="auxiliary")
    return layers.Dropout(0.1, name="auxiliary_dropout")(features)


def _separable(features: Any, filters: int, *, norm: str, name: str) -> Any:
    features = keras.layers.DepthwiseConv2D(
        3, padding="same", use_bias=False, name=f"{name}_depthwise_conv"
    )(features)
    features = normalize(features, norm, f"{name}_depthwise_norm")
    features = keras.layers.Activation("relu", name=f"{name}_depthwise_activation")(features)
    return layers.conv_norm(features, filters, 1, norm=norm, name=f"{name}_pointwise")
