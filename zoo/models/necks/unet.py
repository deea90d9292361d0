"""Light top-down necks with norms, which learn in a few hundred steps."""

import keras
from keras import KerasTensor

from zoo import layers
from zoo.errors import UserError
from zoo.layers.conv import conv
from zoo.layers.norm import normalize
from zoo.layers.resizing import Unfold, UpsampleOnto
from zoo.layers.transformer import Patches
from zoo.models.backbones.backbone import Backbone
from zoo.models.backbones.vit import ViT
from zoo.ops.image.resizing import MEAN_COLOR

IMAGE = "image"
LEVELS = "P3", "P4", "P5"


def unet_pyramid(backbone: Backbone, filters: int, dropout: float) -> keras.Model:
    """Builds a neck that goes down to P6 for context, and up again to P3 as a U-Net does.

    It maps a dict of the backbone's levels to P3, `[B, 2h, 2w, filters / 2]`; P4,
    `[B, h, w, filters]`; and P5. A `ViT` has only P4, so for one it also takes `IMAGE`,
    `[B, H, W, 3]`, whose edges and texture tighten the boxes.
    """
    if filters < 2 or filters % 2:
        raise UserError(f"filters must be a positive, even number, not {filters}.")

    def block(features: KerasTensor, name: str, stride: int = 1) -> KerasTensor:
        return layers.conv_norm(features, features.shape[-1], 3, stride=stride, name=name)

    def halved(features: KerasTensor, name: str) -> KerasTensor:
        return block(block(features, f"{name}_down", stride=2), f"{name}_context")

    def lateral(features: KerasTensor, level: str, width: int = filters) -> KerasTensor:
        features = _without_some_channels(features, dropout, level)
        return layers.conv_norm(features, width, 1, name=f"{level}_lateral")

    if isinstance(backbone, ViT):
        inputs = backbone.feature_inputs(["P4"]) | {IMAGE: keras.Input((None, None, 3), name=IMAGE)}
        c3 = block(_edges(inputs[IMAGE], filters // 2, backbone.strides["P4"]), "P3_texture")
        texture = layers.conv_norm(c3, filters, 3, stride=2, name="P4_texture")
        c4 = keras.layers.Add()([lateral(_standardized(inputs["P4"]), "P4"), texture])
        c5 = halved(c4, "P5")
    else:
        inputs = _pyramid_inputs(backbone)
        c3 = lateral(inputs["P3"], "P3", filters // 2)
        c4, c5 = (lateral(inputs[level], level) for level in ("P4", "P5"))

    p5 = block(_merged(c5, halved(c5, "P6")), "P5_output")
    p4 = block(block(_merged(c4, p5), "P4_merge"), "P4_output")
    # Unlike a bilinear resize, this lets a cell say where within it an edge lies.
    both = keras.layers.Concatenate()([p4, c4])
    folded = layers.conv_norm(both, 2 * filters, 1, activation=None, name="P3_folded")
    p3 = keras.layers.ReLU()(keras.layers.Add()([Unfold(2)(folded), c3]))
    p3 = block(block(p3, "P3_merge"), "P3_output")
    return keras.Model(inputs, {"P3": p3, "P4": p4, "P5": p5}, name="pyramid")


def summed_levels(backbone: Backbone, filters: int, dropout: float) -> keras.Model:
    """Builds a neck that adds a dict of P3 to P5 up to a dict of P3, `[B, h, w, filters]`."""
    inputs, total = _pyramid_inputs(backbone), None
    for level in reversed(inputs):
        features = _without_some_channels(inputs[level], dropout, level)
        features = conv(features, filters, 1, name=f"{level}_lateral")
        total = features if total is None else _merged(features, total)
    outputs = keras.layers.ReLU()(normalize(total, "group", "P3_norm"))
    return keras.Model(inputs, {"P3": outputs}, name="pyramid")


def _pyramid_inputs(backbone: Backbone) -> dict[str, KerasTensor]:
    inputs = backbone.feature_inputs(LEVELS)
    if backbone.strides["P5"] != 32:
        raise UserError(f"This model needs an output_stride of 32, not {backbone.strides['P5']}.")
    return inputs


def _merged(fine: KerasTensor, coarse: KerasTensor) -> KerasTensor:
    return keras.layers.Add()([fine, UpsampleOnto()([coarse, fine])])


def _without_some_channels(features: KerasTensor, rate: float, level: str) -> KerasTensor:
    if not rate:
        return features
    return layers.Dropout(rate, noise_shape=(None, 1, 1, None), name=f"{level}_dropout")(features)


def _standardized(tokens: KerasTensor) -> KerasTensor:
    """Evens out a transformer's channels, of which a few would drown the rest."""
    norm = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name="input_norm")
    tokens = norm(tokens)
    norm.gamma.trainable = norm.beta.trainable = False  # No gradient need reach this wide a map.
    return tokens


def _edges(images: KerasTensor, filters: int, patch: int) -> KerasTensor:
    if patch % 2:
        raise UserError(f"This model needs a ViT whose patch is even, and not {patch}.")
    centring = keras.layers.Rescaling(1 / 64, [-mean / 64 for mean in MEAN_COLOR], name="centring")
    squares = Patches(filters, patch // 2, use_bias=False, name="P3_edges_conv")(centring(images))
    return keras.layers.ReLU()(normalize(squares, "batch", "P3_edges_norm"))
