"""The parts of a segmentation head that follow ASPP, on symbolic `[B, h, w, C]` maps."""

import keras
from keras import KerasTensor

from zoo import layers
from zoo.layers.norm import normalize
from zoo.layers.resizing import ResizeLike


def refine(
    context: KerasTensor, detail: KerasTensor, filters: int, detail_filters: int, *, norm: str
) -> KerasTensor:
    """Adds DeepLabV3+'s decoder: `[B, h, w, C]` and `[B, H, W, D]` give `[B, H, W, filters]`."""
    features = join(context, detail, detail_filters, norm=norm, name="decoder")
    for name in "decoder1", "decoder2":
        features = separable(features, filters, 3, norm=norm, name=name)
    return features


def auxiliary(features: KerasTensor, filters: int, *, norm: str) -> KerasTensor:
    """Adds the auxiliary head's conv and dropout, from `[B, h, w, C]` to `[B, h, w, filters]`."""
    features = layers.conv_norm(features, filters, 3, norm=norm, name="auxiliary")
    return layers.Dropout(0.1, name="auxiliary_dropout")(features)


def join(
    context: KerasTensor, detail: KerasTensor, detail_filters: int, *, norm: str, name: str
) -> KerasTensor:
    """Upsamples `context`, `[B, h, w, C]`, and joins it with `detail`, `[B, H, W, D]`.

    The result is `[B, H, W, C + detail_filters]`.
    """
    detail = layers.conv_norm(detail, detail_filters, 1, norm=norm, name=f"{name}_detail")
    context = ResizeLike(name=f"{name}_upsample")([context, detail])
    return keras.layers.Concatenate(name=f"{name}_join")([context, detail])


def separable(
    features: KerasTensor, filters: int, kernel_size: int, *, norm: str, name: str
) -> KerasTensor:
    """Adds a depthwise separable conv, from `[B, h, w, C]` to `[B, h, w, filters]`."""
    features = keras.layers.DepthwiseConv2D(
        kernel_size, padding="same", use_bias=False, name=f"{name}_depthwise_conv"
    )(features)
    features = normalize(features, norm, f"{name}_depthwise_norm")
    features = keras.layers.Activation("relu", name=f"{name}_depthwise_activation")(features)
    return layers.conv_norm(features, filters, 1, norm=norm, name=f"{name}_pointwise")
