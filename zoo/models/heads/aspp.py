"""Atrous spatial pyramid pooling."""

from collections.abc import Sequence

import keras

from zoo import layers
from zoo.layers.resizing import ResizeLike


def default_rates(output_stride: int) -> tuple[int, ...]:
    """Returns the rates 6, 12 and 18 at stride 16, and the same reach in pixels at any other."""
    return tuple(reach // output_stride for reach in (96, 192, 288))


def aspp(
    features: keras.KerasTensor,
    filters: int,
    rates: Sequence[int],
    *,
    dropout: float,
    norm: str,
    name: str = "aspp",
) -> keras.KerasTensor:
    """Mixes context at several ranges: symbolic `[B, h, w, C]` to `[B, h, w, filters]`."""
    branches = [layers.conv_norm(features, filters, 1, norm=norm, name=f"{name}_point")]
    branches += [
        layers.conv_norm(features, filters, 3, rate=rate, norm=norm, name=f"{name}_atrous{number}")
        for number, rate in enumerate(rates, 1)
    ]
    pooled = keras.layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}_average")(features)
    pooled = layers.conv_norm(pooled, filters, 1, norm=norm, name=f"{name}_image")
    branches.append(ResizeLike(name=f"{name}_spread")([pooled, features]))

    mixed = keras.layers.Concatenate(name=f"{name}_branches")(branches)
    mixed = layers.conv_norm(mixed, filters, 1, norm=norm, name=f"{name}_projection")
    return layers.Dropout(dropout, name=f"{name}_dropout")(mixed)
