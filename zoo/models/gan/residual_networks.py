"""SNGAN's residual networks (Miyato et al., 2018), with optional conditioning on a class."""

import keras

from zoo import layers
from zoo.layers.resizing import DoubleSize
from zoo.models.gan.networks import Shape, halvings, normed, register_network


@register_network
def residual_generator(
    image_shape: Shape, *, num_classes: int = 0, noise_size: int = 128, filters: int = 256
) -> keras.Model:
    """Builds a generator from noise `[B, noise_size]` to images `[B, *image_shape]`.

    A class scales and shifts the result of each norm.
    """
    steps = halvings("residual_generator", image_shape, down_to=4)
    height, width = (side >> steps for side in image_shape[:2])
    noise = keras.Input((noise_size,), name="noise")
    labels, one_hot = _class_input(num_classes)

    def activated(features: keras.KerasTensor, name: str) -> keras.KerasTensor:
        features = normed(features, "batch", name)
        if one_hot is not None:
            scale, shift = (
                keras.layers.Reshape((1, 1, filters))(
                    keras.layers.Dense(
                        filters, use_bias=False, kernel_initializer=start, name=f"{name}_{part}"
                    )(one_hot)
                )
                for part, start in {"scale": "ones", "shift": "zeros"}.items()
            )
            features = keras.layers.Add()([keras.layers.Multiply()([features, scale]), shift])
        return keras.layers.ReLU()(features)

    features = keras.layers.Dense(height * width * filters, name="start")(noise)
    features = keras.layers.Reshape((height, width, filters))(features)
    for name in (f"up{step}" for step in range(steps)):
        shortcut = DoubleSize()(
            layers.CenteredConv2D(filters, 1, name=f"{name}_shortcut")(features)
        )
        features = DoubleSize()(activated(features, f"{name}_1"))
        features = layers.CenteredConv2D(filters, 3, name=f"{name}_1")(features)
        features = layers.CenteredConv2D(filters, 3, name=f"{name}_2")(
            activated(features, f"{name}_2")
        )
        features = keras.layers.Add()([features, shortcut])
    features = keras.layers.ReLU()(normed(features, "batch", "image"))
    images = layers.CenteredConv2D(image_shape[2], 3, activation="tanh", name="image")(features)
    return keras.Model([noise, labels] if num_classes else noise, images, name="residual_generator")


@register_network
def residual_discriminator(
    image_shape: Shape, *, num_classes: int = 0, filters: int = 128, spectral_norm: bool = True
) -> keras.Model:
    """Builds a discriminator from images `[B, *image_shape]` to logits `[B, 1]`.

    A class adds the product of its embedding and the features to the logit.
    """
    steps = max(halvings("residual_discriminator", image_shape, down_to=4) - 1, 1)
    conv = layers.SpectralConv2D if spectral_norm else layers.CenteredConv2D
    dense = layers.SpectralDense if spectral_norm else keras.layers.Dense
    images = features = keras.Input(image_shape, name="images")
    labels, one_hot = _class_input(num_classes)

    for step in range(steps + 2):
        name, shortcut = f"block{step}", features
        features = keras.layers.ReLU()(features) if step else features
        features = conv(filters, 3, activation="relu", name=f"{name}_1")(features)
        features = conv(filters, 3, name=f"{name}_2")(features)
        if step < steps:
            features, shortcut = (keras.layers.AveragePooling2D(2)(x) for x in (features, shortcut))
            shortcut = conv(filters, 1, name=f"{name}_shortcut")(shortcut)
        features = keras.layers.Add()([features, shortcut])
    pixels = features.shape[1] * features.shape[2]
    features = keras.layers.GlobalAveragePooling2D()(keras.layers.ReLU()(features))
    features = keras.layers.Rescaling(pixels)(features)
    logits = dense(1, name="logit")(features)
    if num_classes:
        embedding = dense(filters, use_bias=False, name="embedding")(one_hot)
        logits = keras.layers.Add()([logits, keras.layers.Dot(1)([features, embedding])])
    inputs = [images, labels] if num_classes else images
    return keras.Model(inputs, logits, name="residual_discriminator")


def _class_input(num_classes: int) -> tuple[keras.KerasTensor | None, keras.KerasTensor | None]:
    if not num_classes:
        return None, None
    labels = keras.Input((), dtype="int32", name="labels")
    return labels, keras.ops.one_hot(labels, num_classes)
