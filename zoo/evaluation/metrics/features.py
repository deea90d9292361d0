"""The networks whose features KID and the Frechet distance compare."""

import dataclasses
import itertools
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from zoo import models
from zoo.errors import UserError, first_line
from zoo.models.registry import find
from zoo.ops.image.resizing import resize_antialiased

_RANDOM_WIDTHS = (3, 32, 64, 128)


@dataclasses.dataclass(frozen=True)
class FeatureNetwork:
    """A network whose features the GAN scores compare.

    `extract` maps RGB `[B, size, size, 3]` in 0..255 to `[B, D]`, or to maps to average.
    """

    name: str
    extract: Callable[[tf.Tensor], tf.Tensor]
    size: int

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        """Maps uint8 `[B, H, W, 1 or 3]` to features `[B, D]`."""
        images = resize_antialiased(images, (self.size, self.size)) * tf.ones(3)
        features = tf.cast(self.extract(images), tf.float32)
        return tf.reduce_mean(features, (1, 2)) if features.shape.rank == 4 else features

    @classmethod
    def named(cls, name: str, size: int) -> "FeatureNetwork":
        """Loads the network `name`: "random", a `.keras` file, or a pretrained backbone."""
        if name == "random":
            return cls(f"fixed random convolutions at {size} px", _random_network(), size)
        if name.endswith(".keras"):
            try:
                network = keras.saving.load_model(name, compile=False)
            except (OSError, ValueError, TypeError) as error:
                cause = first_line(error)
                raise UserError(f"Cannot load evaluation.features, {name}: {cause}") from error
            if inputs := getattr(network, "inputs", None):
                size = inputs[0].shape[1] or size
            return cls(f"{Path(name).name} at {size} px", network, size)
        backbone = find(name, models.Backbone, "backbone")(weights="imagenet")
        return cls(f"pretrained {name} at {size} px", backbone.embed, size)


def _random_network() -> Callable[[tf.Tensor], tf.Tensor]:
    random = np.random.RandomState(0)  # Its stream is frozen, so scores compare across versions.
    kernels = [
        random.normal(0, (2 / 16 / inputs) ** 0.5, (4, 4, inputs, outputs)).astype(np.float32)
        for inputs, outputs in itertools.pairwise(_RANDOM_WIDTHS)
    ]

    def extract(images: tf.Tensor) -> tf.Tensor:
        features = images / 64 - 2
        for kernel in kernels:
            features = tf.nn.relu(tf.nn.conv2d(features, kernel, 2, "SAME"))
        return features

    return extract
