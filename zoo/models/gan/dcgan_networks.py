"""DCGAN's generator and discriminator (Radford et al., 2016), for 28 to 128 pixels and beyond."""

import keras

from zoo.models.gan.networks import (
    Shape,
    halvings,
    normal_initializer,
    normed,
    register_network,
    resample,
)

_WIDEST = 8  # Times `filters`.


@register_network
def dcgan_generator(
    image_shape: Shape, *, noise_size: int = 100, filters: int = 64, norm: str | None = "batch"
) -> keras.Model:
    """Builds a generator from noise `[B, noise_size]` to images `[B, *image_shape]`.

    `filters` is the width of the last hidden layer. Each one before it has twice as many.
    """
    steps = halvings("dcgan_generator", image_shape, down_to=4)
    widths = [filters * min(2**step, _WIDEST) for step in reversed(range(steps))]
    height, width = (side >> steps for side in image_shape[:2])
    noise = keras.Input((noise_size,), name="noise")
    start = keras.layers.Dense(
        height * width * widths[0], use_bias=False, name="start", **normal_initializer()
    )
    features = normed(keras.layers.Reshape((height, width, widths[0]))(start(noise)), norm, "start")
    for step, count in enumerate(widths[1:]):
        features = resample(keras.layers.ReLU()(features), count, f"up{step}", norm, up=True)
    features = resample(keras.layers.ReLU()(features), image_shape[2], "image", None, up=True)
    return keras.Model(noise, keras.layers.Activation("tanh")(features), name="dcgan_generator")


@register_network
def dcgan_discriminator(
    image_shape: Shape, *, filters: int = 64, norm: str | None = "batch"
) -> keras.Model:
    """Builds a discriminator from images `[B, *image_shape]` to logits `[B, 1]`.

    Strided convs, the first with `filters`, go down to 4 pixels.
    """
    images = features = keras.Input(image_shape, name="images")
    for step in range(halvings("dcgan_discriminator", image_shape, down_to=4)):
        count = filters * min(2**step, _WIDEST)
        features = resample(features, count, f"down{step}", norm if step else None)
        features = keras.layers.LeakyReLU(0.2)(features)
    dense = keras.layers.Dense(1, name="logit", **normal_initializer())
    logits = dense(keras.layers.Flatten()(features))
    return keras.Model(images, logits, name="dcgan_discriminator")
