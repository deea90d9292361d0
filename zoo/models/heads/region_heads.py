"""Networks on the features that RoIAlign cuts out for a region."""

import keras
from keras.initializers import RandomNormal
from keras.layers import Dense

from zoo.layers import CenteredConv2D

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


def _input(side: int, filters: int) -> keras.KerasTensor:
    return keras.Input((side, side, filters), dtype=keras.config.dtype_policy().compute_dtype)
