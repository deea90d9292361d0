"""The networks of pix2pix (Isola et al., 2017) and CycleGAN (Zhu et al., 2017)."""

from typing import Any

import keras

from zoo import layers
from zoo.errors import UserError
from zoo.models.gan.networks import Shape, normal_initializer, normed, register_network, resample

_WIDEST = 8  # Times `filters`.
_DEEPEST = 8


@register_network
def unet_generator(
    image_shape: Shape, *, filters: int = 64, norm: str | None = "instance", dropout: float = 0.5
) -> keras.Model:
    """Builds a U-Net on `[B, *image_shape]` that halves the size up to eight times.

    Instance norm is what the paper's batch norm does on its batches of one, in inference too.
    """
    depth = min(_DEEPEST, *((side & -side).bit_length() - 1 for side in image_shape[:2]))
    _require_multiple("unet_generator", image_shape, 8)
    widths = [filters * min(2**level, _WIDEST) for level in range(depth)]
    images = features = keras.Input(image_shape, name="images")
    skips = []
    for level, count in enumerate(widths):
        features = keras.layers.LeakyReLU(0.2)(features) if level else features
        features = resample(
            features, count, f"down{level}", norm if 0 < level < depth - 1 else None
        )
        skips.append(features)
    for level in reversed(range(depth - 1)):
        features = resample(
            keras.layers.ReLU()(features), widths[level], f"up{level}", norm, up=True
        )
        features = layers.Dropout(dropout)(features) if level >= max(depth - 4, 1) else features
        features = keras.layers.Concatenate()([features, skips[level]])
    features = resample(keras.layers.ReLU()(features), image_shape[2], "image", None, up=True)
    return keras.Model(images, keras.layers.Activation("tanh")(features), name="unet_generator")


@register_network
def resnet_generator(
    image_shape: Shape, *, filters: int = 64, blocks: int = 9, norm: str | None = "instance"
) -> keras.Model:
    """Builds a generator on `[B, *image_shape]` with residual `blocks` at a quarter of the size."""
    _require_multiple("resnet_generator", image_shape, 4)

    def conv(
        features: keras.KerasTensor, count: int, side: int, name: str, stride: int = 1, **more: Any
    ) -> keras.KerasTensor:
        margins = [(0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)]
        padded = keras.ops.pad(features, margins, "reflect")
        layer = keras.layers.Conv2D(count, side, stride, name=name, **normal_initializer(), **more)
        return layer(padded)

    def activated(features: keras.KerasTensor, name: str) -> keras.KerasTensor:
        return keras.layers.ReLU()(normed(features, norm, name))

    images = keras.Input(image_shape, name="images")
    features = activated(conv(images, filters, 7, "start"), "start")
    for name, factor in ("down0", 2), ("down1", 4):
        features = activated(conv(features, factor * filters, 3, name, stride=2), name)
    for name in (f"block{block}" for block in range(blocks)):
        change = activated(conv(features, 4 * filters, 3, f"{name}_1"), f"{name}_1")
        change = normed(conv(change, 4 * filters, 3, f"{name}_2"), norm, f"{name}_2")
        features = keras.layers.Add()([features, change])
    for name, factor in ("up0", 2), ("up1", 1):
        up = keras.layers.Conv2DTranspose(
            factor * filters, 3, 2, "same", name=name, **normal_initializer()
        )
        features = activated(up(features), name)
    outputs = conv(features, image_shape[2], 7, "image", activation="tanh")
    return keras.Model(images, outputs, name="resnet_generator")


@register_network
def patch_discriminator(
    image_shape: Shape, *, filters: int = 64, depth: int = 3, norm: str | None = "instance"
) -> keras.Model:
    """Builds a PatchGAN from `[B, *image_shape]` to one logit for each patch, `[B, h, w, 1]`.

    At a `depth` of 3 halvings, a patch is 70 pixels wide.
    """
    images = features = keras.Input(image_shape, name="images")
    for level in range(depth + 1):
        count, stride = filters * min(2**level, _WIDEST), 1 + (level < depth)
        features = resample(features, count, f"down{level}", norm if level else None, stride=stride)
        features = keras.layers.LeakyReLU(0.2)(features)
    logits = resample(features, 1, "logits", None, stride=1)
    return keras.Model(images, logits, name="patch_discriminator")


def _require_multiple(name: str, image_shape: Shape, multiple: int) -> None:
    if any(side % multiple for side in image_shape[:2]):
        raise UserError(
            f"{name} needs sides that are multiples of {multiple}, not "
            f"{image_shape[0]}x{image_shape[1]}. Change --image_size."
        )
