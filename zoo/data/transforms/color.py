"""Changes colours at random, by colour jitter and RandAugment."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from PIL import Image, ImageEnhance, ImageOps

from zoo.data.fields import pixels
from zoo.data.fields.kinds import Sample
from zoo.data.fields.schema import fields_of_kind
from zoo.data.transforms.seeds import draw, draw_array
from zoo.data.transforms.warping import require_no_positions
from zoo.ops.image.resizing import LUMA, MEAN_COLOR

Operation = Callable[[Image.Image, float], Image.Image]
"""Takes a picture and a magnitude from -1 to 1."""

_OPERATIONS_PER_IMAGE = 2


def _enhancing(enhancer: type) -> Operation:
    return lambda picture, level: enhancer(picture).enhance(1 + 0.9 * level)


def _affine(picture: Image.Image, *matrix: float) -> Image.Image:
    method, sampling = Image.Transform.AFFINE, Image.Resampling.BILINEAR
    return picture.transform(picture.size, method, matrix, sampling, fillcolor=MEAN_COLOR)


_PHOTOMETRIC: list[Operation] = [
    lambda picture, _: picture,
    lambda picture, _: ImageOps.autocontrast(picture),
    lambda picture, _: ImageOps.equalize(picture),
    lambda picture, level: ImageOps.posterize(picture, 8 - round(4 * abs(level))),
    lambda picture, level: ImageOps.solarize(picture, round(256 * (1 - abs(level)))),
    *map(_enhancing, (ImageEnhance.Brightness, ImageEnhance.Color)),
    *map(_enhancing, (ImageEnhance.Contrast, ImageEnhance.Sharpness)),
]
_GEOMETRIC: list[Operation] = [
    lambda picture, level: picture.rotate(
        30 * level, Image.Resampling.BILINEAR, fillcolor=MEAN_COLOR
    ),
    lambda picture, level: _affine(picture, 1, 0.3 * level, 0, 0, 1, 0),
    lambda picture, level: _affine(picture, 1, 0, 0, 0.3 * level, 1, 0),
    lambda picture, level: _affine(picture, 1, 0, 0.45 * level * picture.width, 0, 1, 0),
    lambda picture, level: _affine(picture, 1, 0, 0, 0, 1, 0.45 * level * picture.height),
]


def color_jitter(sample: Sample, strength: float) -> Sample:
    """Scales brightness, contrast and saturation, each by a factor within 1 ± `strength`."""
    fractions, sample = draw(sample, 3)
    brightness, contrast, saturation = (1 + strength * (2 * fraction - 1) for fraction in fractions)

    def recolor(image: tf.Tensor) -> tf.Tensor:
        grey = tf.tensordot(image, tf.constant(LUMA), 1)[..., None]
        mean = tf.reduce_mean(grey)
        image = brightness * (mean + contrast * (grey - mean + saturation * (image - grey)))
        return tf.clip_by_value(image, 0, 255)

    return _recolored(sample, recolor)


def rand_augment(magnitude: float, *, geometric: bool = False) -> Callable[[Sample], Sample]:
    """Makes a transform of RandAugment (Cubuk et al., 2020): two operations, drawn at random.

    Args:
        magnitude: From 0 to 1, of torchvision's ranges. Its default of 9 is 0.3 here.
        geometric: Adds rotation, shear and translation, for images without maps or boxes.
    """
    operations = [*_PHOTOMETRIC, *_GEOMETRIC * geometric]

    def on_host(image: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(image)
        for choice, sign in numbers.reshape(-1, 2):
            operation = operations[int(choice * len(operations))]
            picture = operation(picture, magnitude if sign < 0.5 else -magnitude)
        return np.asarray(picture)

    def transform(sample: Sample) -> Sample:
        if geometric:
            require_no_positions(sample, "rand_augment(geometric=True)")
        numbers, sample = draw_array(sample, 2 * _OPERATIONS_PER_IMAGE)

        def recolor(image: tf.Tensor) -> tf.Tensor:
            levels = _rounded(image)
            changed = tf.numpy_function(on_host, [levels, numbers], tf.uint8, stateful=False)
            return tf.ensure_shape(changed, image.shape)

        return _recolored(sample, recolor)

    return transform


def recoloring(jitter: float, magnitude: float) -> Callable[[Sample], Sample]:
    """Makes a transform of `color_jitter` and then `rand_augment`. A strength of 0 skips either."""
    augment = rand_augment(magnitude) if magnitude else None

    def transform(sample: Sample) -> Sample:
        sample = color_jitter(sample, jitter) if jitter else sample
        return augment(sample) if augment else sample

    return transform


@tf.autograph.experimental.do_not_convert
def as_uint8(sample: Sample) -> Sample:
    """Rounds the images to uint8. Call it last: a quarter of the bytes then go to the device."""
    return sample | {key: _rounded(sample[key]) for key in fields_of_kind(sample, pixels.Image)}


def _rounded(image: tf.Tensor) -> tf.Tensor:
    if image.dtype == tf.uint8:
        return image
    # This kernel clips, rounds and casts in one pass.
    image = tf.cast(image, tf.float32)
    levels = tf.raw_ops.QuantizeV2(input=image, min_range=0.0, max_range=255.0, T=tf.quint8)
    return tf.bitcast(levels.output, tf.uint8)


@tf.autograph.experimental.do_not_convert
def _recolored(sample: Sample, recolor: Callable[[tf.Tensor], tf.Tensor]) -> Sample:
    """Recolours all images of a sample as one tall image, so that they change alike."""
    keys = fields_of_kind(sample, pixels.Image)
    joined = recolor(tf.cast(tf.concat([sample[key] for key in keys], axis=0), tf.float32))
    frames = zip(keys, tf.split(tf.cast(joined, tf.float32), len(keys)), strict=True)
    return sample | {key: tf.ensure_shape(frame, sample[key].shape) for key, frame in frames}
