"""The feature pyramid network (Lin et al., 2017)."""

import keras

from zoo.errors import UserError
from zoo.layers import CenteredConv2D
from zoo.layers.resizing import DoubleSize
from zoo.models.backbones.backbone import Backbone

_DEEPEST = 5


def feature_pyramid(
    backbone: Backbone, levels: range, filters: int, *, learns_extra_levels: bool
) -> keras.Model:
    """Builds an FPN from the backbone's maps to `levels`, each `[B, h, w, filters]`, by name.

    Args:
        learns_extra_levels: Makes the levels past P5 by strided convs, and not by subsampling.
    """
    inputs = backbone.feature_inputs(f"P{level}" for level in range(levels.start, _DEEPEST + 1))
    if backbone.strides["P5"] != 2**_DEEPEST:
        raise UserError(
            f"A feature pyramid needs an output_stride of 32, not {backbone.strides['P5']}."
        )

    def conv(size: int, name: str, stride: int = 1) -> keras.Layer:
        return CenteredConv2D(
            filters, size, strides=stride, kernel_initializer="lecun_uniform", name=name
        )

    outputs, merged = {}, None
    for name in reversed(inputs):
        lateral = conv(1, f"{name}_lateral")(inputs[name])
        if merged is not None:
            lateral = keras.layers.Add()([lateral, DoubleSize()(merged)])
        merged = lateral
        outputs[name] = conv(3, f"{name}_output")(merged)

    for level in range(_DEEPEST + 1, levels.stop):
        name, finer = f"P{level}", outputs[f"P{level - 1}"]
        if not learns_extra_levels:
            outputs[name] = keras.layers.MaxPooling2D(1, strides=2)(finer)
        else:
            finer = finer if level == _DEEPEST + 1 else keras.layers.ReLU()(finer)
            outputs[name] = conv(3, f"{name}_output", stride=2)(finer)
    return keras.Model(inputs, outputs, name="pyramid")
