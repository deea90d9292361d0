"""The boxes that a dense detector starts from."""

import itertools
from collections.abc import Sequence

import tensorflow as tf
from keras import ops


def anchor_grid(
    features: tf.Tensor, stride: int, sizes: Sequence[float], ratios: Sequence[float]
) -> tf.Tensor:
    """Float32 anchors `[H x W x sizes x ratios, 4]`, centred on the cells of `[B, H, W, C]`.

    Args:
        sizes: The root of each anchor's area, in pixels.
        ratios: Height over width.
    """
    reaches = [(s / r**0.5 / 2, s * r**0.5 / 2) for s, r in itertools.product(sizes, ratios)]
    shapes = tf.constant([(-x, -y, x, y) for x, y in reaches], tf.float32)
    _, height, width, _ = ops.shape(features)
    x, y = tf.meshgrid(
        *((tf.cast(tf.range(n), tf.float32) + 0.5) * stride for n in (width, height))
    )
    cells = tf.reshape(tf.stack([x, y, x, y], axis=-1), (height * width, 1, 4))
    return tf.reshape(cells + shapes, (height * width * len(reaches), 4))
