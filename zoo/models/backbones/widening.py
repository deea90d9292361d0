"""Lets any backbone take more channels than an image's three."""

import keras
import tensorflow as tf

from zoo.errors import UserError
from zoo.layers import CenteredConv2D
from zoo.models.backbones.backbone import Backbone

_PROBE_SIDE = 224


class WidenedFirstConv(keras.layers.Layer):
    """Runs a backbone as if its first conv had further input channels.

    A conv is a sum over its channels, so the new ones can have a kernel of their own. The backbone
    then keeps its shapes, and loads ImageNet's or another run's weights. The new kernel starts at
    zero, and so changes nothing until it has learnt.
    """

    def __init__(self, backbone: Backbone, further_channels: int) -> None:
        super().__init__(name="widening", autocast=False)
        convs = [layer for layer in backbone.layers if isinstance(layer, keras.layers.Conv2D)]
        if not convs:
            raise UserError(
                f"{type(backbone).__name__} has no conv to widen. Use another backbone."
            )
        self._before, self._after = backbone.cut_at(convs[0].output)
        side = self._before(keras.KerasTensor((1, _PROBE_SIDE, _PROBE_SIDE, 3))).shape[1]
        self.conv = CenteredConv2D(
            convs[0].filters,
            convs[0].kernel_size[0] | 1,
            strides=_PROBE_SIDE // side,
            use_bias=False,
            kernel_initializer="zeros",
            name="further_channels",
        )
        self.conv.build((None, None, None, further_channels))
        self.built = True

    def call(
        self, images: tf.Tensor, further: tf.Tensor, training: bool | None = None
    ) -> dict[str, tf.Tensor]:
        """From `[B, H, W, 3]` and `[B, H, W, further_channels]` to the backbone's levels."""
        joined = self._before(images, training=training) + self.conv(further)
        return self._after(joined, training=training)
