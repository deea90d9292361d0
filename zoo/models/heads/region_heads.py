"""Networks on the features that RoIAlign cuts out for a region."""

import keras
import numpy as np
from keras import ops
from keras.initializers import RandomNormal
from keras.layers import Dense

from zoo.layers import CenteredConv2D, ResizeLike, conv_norm
from zoo.layers.resizing import Unfold
from zoo.ops.backend import StaticShape, Tensor
from zoo.ops.precision import dtype_of

BOX_CROP, MASK_CROP = 7, 14


def box_head(filters: int, classes: int, boxes: int, name: str) -> keras.Model:
    """Builds a box head from `[R, 7, 7, filters]` to `[R, classes + 1]` and `[R, boxes x 4]`.

    Those are the logits, with the background's last, and the box deltas.
    """
    crops = _input(BOX_CROP, filters)
    features = keras.layers.Reshape((BOX_CROP**2 * filters,))(crops)
    for number in 1, 2:
        features = Dense(
            4 * filters, "relu", kernel_initializer="lecun_uniform", name=f"{name}_dense{number}"
        )(features)
    logits = Dense(classes + 1, kernel_initializer=RandomNormal(0, 0.01), name=f"{name}_logits")
    deltas = Dense(boxes * 4, kernel_initializer=RandomNormal(0, 0.001), name=f"{name}_deltas")
    return keras.Model(crops, (logits(features), deltas(features)), name=name)


def mask_head(filters: int, classes: int) -> keras.Model:
    """Builds a mask head from `[R, 14, 14, filters]` to logits `[R, 28, 28, classes]`."""
    features = crops = _input(MASK_CROP, filters)
    hidden = {"activation": "relu", "kernel_initializer": "he_normal"}
    for number in range(1, 5):
        features = CenteredConv2D(filters, 3, name=f"mask_conv{number}", **hidden)(features)
    features = keras.layers.Conv2DTranspose(filters, 2, 2, name="mask_upsample", **hidden)(features)
    logits = CenteredConv2D(
        classes, 1, kernel_initializer=RandomNormal(0, 0.001), name="mask_logits"
    )
    return keras.Model(crops, logits(features), name="mask_head")


def unet_mask_head(channels: int, filters: int) -> keras.Model:
    """Builds a mask head from `[R, 14, 14, channels]` to logits `[R, 28, 28, 1]`.

    Each cell sees its place in the box, and the whole box. It needs both to tell which of the
    things in the box is meant. So it learns from fewer objects than `mask_head` does.
    """

    def block(features: keras.KerasTensor, name: str, stride: int = 1) -> keras.KerasTensor:
        return conv_norm(features, filters, 3, stride=stride, norm="group", name=name)

    crops = _input(MASK_CROP, channels)
    fine = block(block(_WithCoordinates()(crops), "fine1"), "fine2")
    coarse = block(block(fine, "coarse1", stride=2), "coarse2")
    whole = CenteredConv2D(filters, 1, name="whole")(
        keras.layers.GlobalAveragePooling2D(keepdims=True)(coarse)
    )
    merged = keras.layers.Add()([fine, ResizeLike()([coarse, fine]), whole])
    logits = CenteredConv2D(4, 3, kernel_initializer=RandomNormal(0, 0.001), name="mask_logits")
    outputs = Unfold(2)(logits(block(block(merged, "merged1"), "merged2")))
    return keras.Model(crops, outputs, name="mask_head")


class _WithCoordinates(keras.Layer):
    """Adds each cell's y and x, from -1 to 1, to the channels of `[R, S, S, C]`."""

    def call(self, crops: Tensor) -> Tensor:
        steps = np.linspace(-1, 1, MASK_CROP)
        grid = ops.array(np.stack(np.meshgrid(steps, steps, indexing="ij"), -1), dtype_of(crops))
        return ops.concatenate([crops, ops.zeros_like(crops[..., :1]) + grid], axis=-1)

    def compute_output_shape(self, shape: StaticShape) -> StaticShape:
        return (*shape[:3], shape[3] and shape[3] + 2)


def _input(side: int, filters: int) -> keras.KerasTensor:
    return keras.Input((side, side, filters), dtype=keras.config.dtype_policy().compute_dtype)
