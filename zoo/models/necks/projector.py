"""RF-DETR's neck, which is YOLOv8's C2f block with layer norms."""

import keras

from zoo.layers.conv import conv
from zoo.models.backbones.backbone import Backbone

LEVEL = "P4"
_PAIRS = 3


def projector(backbone: Backbone, filters: int, epsilon: float) -> keras.Model:
    """Builds a neck from a dict of P4, `[B, h, w, C]`, to a dict of `[B, h, w, filters]`."""

    def block(features: keras.KerasTensor, width: int, size: int, name: str) -> keras.KerasTensor:
        features = conv(features, width, size, name=f"{name}_conv")
        normed = keras.layers.LayerNormalization(epsilon=epsilon, name=f"{name}_norm")(features)
        return keras.layers.Activation("silu")(normed)

    levels = backbone.feature_inputs([LEVEL])
    pieces = [block(levels[LEVEL], filters, 1, "first")]
    features = pieces[0][..., filters // 2 :]
    for pair in range(_PAIRS):
        for number in 1, 2:
            features = block(features, filters // 2, 3, f"pair{pair}_{number}")
        pieces.append(features)
    features = block(keras.layers.Concatenate()(pieces), filters, 1, "last")
    features = keras.layers.LayerNormalization(epsilon=1e-6, name="final_norm")(features)
    return keras.Model(levels, {LEVEL: features}, name="pyramid")
