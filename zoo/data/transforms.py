"""Augmentations of one sample from `training_samples`, for use in `Dataset.map`.

Each draws from the sample's "seed" and passes a new one on. Images come out as float32 in 0..255.
Masks move with them, and never gain a label other than the ignored one.
"""

from collections.abc import Callable

import tensorflow as tf

from zoo.data.pipelines import Sample
from zoo.ops.kerascv import import_kerascv
from zoo.ops.resizing import MEAN_COLOR, size_at_scale

__all__ = ["color_jitter", "rand_augment", "random_crop", "random_flip", "scale_jitter"]

_LUMA = (0.299, 0.587, 0.114)


def scale_jitter(sample: Sample, size: tuple[int, int], scales: tuple[float, float]) -> Sample:
    """Resizes to just cover `size`, times a factor between `scales`. The aspect ratio is kept."""
    (fraction,), sample = _draw(sample, 1)
    zoom = scales[0] + fraction * (scales[1] - scales[0])
    new_size = size_at_scale(tf.shape(sample["image"])[:2], size, zoom)
    return {
        **sample,
        "image": tf.image.resize(sample["image"], new_size),
        "mask": tf.image.resize(sample["mask"][..., None], new_size, "nearest")[..., 0],
    }


def random_crop(sample: Sample, size: tuple[int, int], ignore_label: int = 255) -> Sample:
    """Cuts out `size`. A smaller image lands at a random place on a ground that is ignored."""
    fractions, sample = _draw(sample, 2)
    slack = tf.shape(sample["mask"]) - size
    shift = tf.cast(tf.stack(fractions) * tf.cast(tf.abs(slack) + 1, tf.float32), tf.int32)
    shift = tf.minimum(shift, tf.abs(slack))  # Rounding can reach the open end of the range.
    top, left = tf.unstack(tf.where(slack > 0, shift, 0))
    margins = tf.where(slack[:, None] < 0, tf.stack([shift, -slack - shift], axis=1), 0)
    window = slice(top, top + size[0]), slice(left, left + size[1])

    ground = tf.constant(MEAN_COLOR, tf.float32)
    image = tf.cast(sample["image"][window], tf.float32) - ground
    image = tf.pad(image, tf.concat([margins, [[0, 0]]], axis=0)) + ground
    mask = tf.pad(sample["mask"][window], margins, constant_values=ignore_label)
    return {
        **sample,
        "image": tf.ensure_shape(image, [*size, 3]),
        "mask": tf.ensure_shape(mask, size),
    }


def random_flip(sample: Sample) -> Sample:
    """Mirrors left and right, half of the time."""
    (fraction,), sample = _draw(sample, 1)
    maps = {"image": tf.cast(sample["image"], tf.float32), "mask": sample["mask"]}
    flipped = tf.cond(
        fraction < 0.5, lambda: {key: tf.reverse(maps[key], [1]) for key in maps}, lambda: maps
    )
    return {**sample, **flipped}


def color_jitter(sample: Sample, strength: float) -> Sample:
    """Scales brightness, contrast and saturation, each by a factor within 1 ± `strength`."""
    fractions, sample = _draw(sample, 3)
    brightness, contrast, saturation = (1 + strength * (2 * each - 1) for each in fractions)
    image = tf.cast(sample["image"], tf.float32)
    grey = tf.tensordot(image, tf.constant(_LUMA), 1)[..., None]
    mean = tf.reduce_mean(grey)
    image = brightness * (mean + contrast * (grey - mean + saturation * (image - grey)))
    return {**sample, "image": tf.clip_by_value(image, 0, 255)}


def rand_augment(magnitude: float) -> Callable[[Sample], Sample]:
    """Makes a transform of KerasCV's RandAugment, without its geometric operations.

    It keeps random state of its own, so a run that uses it does not repeat or resume exactly.
    """
    layer = import_kerascv().layers.RandAugment((0, 255), magnitude=magnitude, geometric=False)

    def transform(sample: Sample) -> Sample:
        image = layer(tf.cast(sample["image"], tf.float32))
        return {
            **sample,
            "image": tf.ensure_shape(tf.cast(image, tf.float32), sample["image"].shape),
        }

    return transform


def _draw(sample: Sample, count: int) -> tuple[list[tf.Tensor], Sample]:
    """`count` numbers in [0, 1), and the sample with the seed for the next transform."""
    now, later = tf.unstack(tf.random.split(sample["seed"]))
    return tf.unstack(tf.random.stateless_uniform([count], now)), {**sample, "seed": later}
