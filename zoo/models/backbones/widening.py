"""Lets any backbone take more channels than an image's three."""

import keras

from zoo.engine import keras_hooks
from zoo.errors import UserError
from zoo.layers import CenteredConv2D
from zoo.models.backbones.backbone import Backbone
from zoo.ops.backend import Tensor

_PROBE_SIDE = 224


class WidenedFirstConv(keras.layers.Layer):
    """Runs a backbone as if its first conv had further input channels.

    A conv is a sum over its channels, so the new ones can have a kernel of their own. The backbone
    then keeps its shapes, and loads ImageNet's or another run's weights. The new kernel starts at
    zero, and so changes nothing until it has learnt.
    """

    def __init__(self, backbone: Backbone, further_channels: int) -> None:
        super().__init__(name="widening", autocast=False)
        stem, conv = _first_conv(backbone)
        stem_output = keras_hooks.outputs_by_name(backbone)[stem.name]
        self._before, self._after = backbone.cut_at(stem_output)
        probe = keras.KerasTensor((1, _PROBE_SIDE, _PROBE_SIDE, 3))
        _, side, _, filters = self._before(probe).shape
        self.conv = CenteredConv2D(
            filters,
            conv.kernel_size[0] | 1,
            strides=_PROBE_SIDE // side,
            use_bias=False,
            kernel_initializer="zeros",
            name="further_channels",
        )
        self.conv.build((None, None, None, further_channels))
        self.built = True

    def call(
        self, images: Tensor, further: Tensor, training: bool | None = None
    ) -> dict[str, Tensor]:
        """Maps `[B, H, W, 3]` and `[B, H, W, further_channels]` to the backbone's levels."""
        joined = self._before(images, training=training) + self.conv(further)
        return self._after(joined, training=training)


def _first_conv(backbone: Backbone) -> tuple[keras.Layer, keras.layers.Conv2D]:
    """Returns the backbone's own layer that is or holds its first conv, and that conv."""
    for layer in backbone.layers:
        for part in layer, *keras_hooks.sublayers(layer, recursive=True):
            if isinstance(part, keras.layers.Conv2D) and backbone.can_widen:
                return layer, part
    raise UserError(f"{type(backbone).__name__} has no first conv to widen. Use another backbone.")
