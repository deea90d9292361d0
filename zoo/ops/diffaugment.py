"""DiffAugment (Zhao et al., 2020): changes of colour and place that gradients pass through."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from zoo.ops import random

_LONGEST_SHIFT, _CUTOUT_SIDE = 1 / 8, 1 / 2  # Of the image's side.


def diff_augment(views: Sequence[tf.Tensor], probability: Any = 1.0) -> list[tf.Tensor]:
    """Changes brightness, saturation and contrast, shifts, and cuts a square out.

    Args:
        views: Batches `[B, H, W, C]` in -1..1, whose images at one place in the batch change alike.
        probability: Of each of the five changes, for each image.
    """
    batch, (height, width), dtype = tf.shape(views[0])[0], views[0].shape[1:3], views[0].dtype
    is_on = tf.unstack(tf.cast(random.uniform([batch, 5]) < probability, dtype), axis=1)
    amounts = tf.unstack(2 * tf.cast(random.uniform([batch, 7]), dtype) - 1, axis=1)
    brightness, saturation, contrast = (
        (is_on[n] * amounts[n])[:, None, None, None] for n in range(3)
    )
    down, across = _shift(is_on[3] * amounts[3], height), _shift(is_on[3] * amounts[4], width)
    hole = _span(amounts[5], height)[:, :, None] * _span(amounts[6], width)[:, None]
    kept = 1 - (is_on[4][:, None, None] * hole)[..., None]

    def change(images: tf.Tensor) -> tf.Tensor:
        images += brightness / 2
        images += saturation * (images - tf.reduce_mean(images, -1, keepdims=True))
        images += contrast / 2 * (images - tf.reduce_mean(images, (1, 2, 3), keepdims=True))
        images = tf.einsum("byh,bhwc->bywc", down, images)
        return kept * tf.einsum("bxw,bywc->byxc", across, images)

    return [change(each) for each in views]


def _shift(amount: tf.Tensor, side: int) -> tf.Tensor:
    """`[B, side, side]` matrices. A gather would do, but its gradient adds up in any order."""
    pixels = tf.cast(tf.round(amount * (int(_LONGEST_SHIFT * side) + 0.5)), tf.int32)
    return tf.one_hot(tf.range(side) + pixels[:, None], side, dtype=amount.dtype)


def _span(middle: tf.Tensor, side: int) -> tf.Tensor:
    """`[B, side]`: 1 around `middle`, which is in -1..1."""
    places = (tf.cast(tf.range(side), middle.dtype) + 0.5) * 2 / side - 1
    return tf.cast(tf.abs(places - middle[:, None]) < _CUTOUT_SIDE, middle.dtype)
