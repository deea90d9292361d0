"""Atrous spatial pyramid pooling."""

from collections.abc import Sequence
from typing import Any

import keras

from zoo import layers
from zoo.layers.resizing import ResizeLike


def default_rates(output_stride: int) -> tuple[int, ...]:
    """6, 12 and 18 at stride 16, and the same reach in image pixels at any other."""
    return tuple(reach // output_stride for reach in (96, 192, 288))


def aspp(features: Any, filters: int, rates: Sequence[int], *, dropout: float, norm: str) -> Any:
    """Mixes context at several ranges: symbolic `[B, h, w, C]` to `[B, h, w, filters]`."""
    branches = [layers.conv_norm(features, filters, 1, norm=norm, name="aspp_point")]
    branches += [
        layers.conv_norm(features, filters, 3, rate=rate, norm=norm, name=f"aspp_atrous{number}")
        for number, rate in enumerate(rates, 1)
    ]
    pooled = keras.layers.GlobalAveragePooling2D(keepdims=True, name="aspp_average")(features)
    pooled = layers.conv_norm(pooled, filters, 1, norm=norm, name="aspp_image")
    branches.append(ResizeLike(name="aspp_spread")([pooled, features]))

    mixed = keras.layers.Concatenate(name="aspp_branches")(branches)
    mixed = layers.conv_norm(mixed, filters, 1, norm=norm, name="aspp_projection")
    return layers.Dropout(dropout, name="aspp_dropout")(mixed)
