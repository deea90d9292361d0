"""Networks that score and refine every anchor of one level. All levels share them."""

import math

import keras

from zoo.layers import CenteredConv2D
from zoo.layers.norm import normalize

_PRIOR = 0.01  # The initial object probability, so that empty anchors do not swamp the first steps.


def retinanet_head(
    filters: int, depth: int, norm: str | None, anchors: int, classes: int
) -> keras.Model:
    """Builds RetinaNet's head on `[B, H, W, filters]`.

    It returns logits, `[B, H, W, anchors x classes]`, and deltas, `[B, H, W, anchors x 4]`.
    """

    def tower(features: keras.KerasTensor, name: str) -> keras.KerasTensor:
        for number in range(1, depth + 1):
            features = _conv(filters, 3, f"{name}{number}_conv")(features)
            if norm is not None:
                features = normalize(features, norm, f"{name}{number}_norm")
            features = keras.layers.ReLU()(features)
        return features

    features = _input(filters)
    logits = _conv(anchors * classes, 3, "logits", bias=math.log(_PRIOR / (1 - _PRIOR)))
    deltas = _conv(anchors * 4, 3, "deltas")
    outputs = logits(tower(features, "class")), deltas(tower(features, "box"))
    return keras.Model(features, outputs, name="head")


def proposal_head(filters: int, anchors: int) -> keras.Model:
    """Builds the RPN's head on `[B, H, W, filters]`.

    It returns objectness logits, `[B, H, W, anchors]`, and deltas, `[B, H, W, anchors x 4]`.
    """
    features = _input(filters)
    hidden = keras.layers.ReLU()(_conv(filters, 3, "proposal_conv")(features))
    outputs = _conv(anchors, 1, "objectness")(hidden), _conv(anchors * 4, 1, "shifts")(hidden)
    return keras.Model(features, outputs, name="proposal_head")


def _input(filters: int) -> keras.KerasTensor:
    return keras.Input((None, None, filters), dtype=keras.config.dtype_policy().compute_dtype)


def _conv(filters: int, size: int, name: str, bias: float = 0.0) -> keras.Layer:
    return CenteredConv2D(
        filters,
        size,
        kernel_initializer=keras.initializers.RandomNormal(stddev=0.01),
        bias_initializer=keras.initializers.Constant(bias),
        name=name,
    )
