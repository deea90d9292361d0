"""Image sizes: the training scale, bilinear resizing and padding."""

from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from zoo.ops.kernels import use_portable_kernels

MEAN_COLOR = (124, 116, 104)  # ImageNet's: about zero once normalised, like a conv's own padding.
LUMA = (0.299, 0.587, 0.114)
_LONGEST_SIDE_IN_CROPS = 4
_CLASSES_AT_ONCE = 8


def size_at_scale(
    size: Any, training_size: tuple[int, int], zoom: Any = 1.0, multiple: int = 1
) -> tf.Tensor:
    """The int32 (height, width) at which an image of `size` is trained on and predicted.

    The image keeps its aspect ratio and just covers `training_size`, so a square training size is
    the length of the short side. A panorama stops growing at four times the training size.
    """
    size = tf.cast(size, tf.float32)
    covering = tf.reduce_max(tf.constant(training_size, tf.float32) / size)
    limit = _LONGEST_SIDE_IN_CROPS * max(training_size) / tf.reduce_max(size)
    return round_size(size * tf.minimum(covering, limit) * zoom, multiple)


def size_within(
    size: Any, training_size: Any, zoom: Any = 1.0, short_side: int | None = None
) -> tf.Tensor:
    """As `size_at_scale`, but the image just fits into `training_size`, as detectors want it.

    Its shorter side stops growing at `short_side`.
    """
    size = tf.cast(size, tf.float32)
    factor = tf.reduce_min(tf.cast(training_size, tf.float32) / size)
    if short_side is not None:
        factor = tf.minimum(factor, short_side / tf.reduce_min(size))
    return round_size(size * factor * zoom, 1)


def round_size(size: tf.Tensor, multiple: int) -> tf.Tensor:
    return tf.maximum(tf.cast(tf.round(size / multiple), tf.int32), 1) * multiple


def resize(maps: tf.Tensor, size: Any) -> tf.Tensor:
    """Resizes float `[B, H, W, C]` bilinearly, with half-pixel centres, keeping the dtype."""
    if _has_size(maps, size):
        return maps
    return tf.cast(tf.image.resize(maps, size), maps.dtype)


def stretch(images: tf.Tensor, size: Any) -> tf.Tensor:
    """Resizes pictures to float32 without aliasing, which a GAN would learn and its scores see."""
    if _has_size(images, size):
        return tf.cast(images, tf.float32)
    if not use_portable_kernels():
        return tf.image.resize(images, size, antialias=True)
    _, height, width, _ = ops.shape(images)
    planes = tf.transpose(tf.cast(images, tf.float32), (0, 3, 1, 2))
    planes = _triangle_weights(height, size[0]) @ planes
    return tf.transpose(planes @ tf.transpose(_triangle_weights(width, size[1])), (0, 2, 3, 1))


def _has_size(maps: tf.Tensor, size: Any) -> bool:
    """Whether that is known while tracing."""
    is_static = not any(map(tf.is_tensor, tf.nest.flatten(size)))
    return is_static and tuple(maps.shape[-3:-1]) == tuple(size)


def _triangle_weights(old: Any, new: Any) -> tf.Tensor:
    """`[new, old]`: one axis of an antialiased resize, which neither ONNX nor LiteRT is given."""
    step = tf.cast(old, tf.float32) / tf.cast(new, tf.float32)
    points, pixels = (tf.cast(tf.range(each), tf.float32) + 0.5 for each in (new, old))
    weights = tf.nn.relu(1 - tf.abs(points[:, None] * step - pixels) / tf.maximum(step, 1))
    return weights / tf.reduce_sum(weights, axis=1, keepdims=True)


def bicubic_weights(old: int, new: Any) -> tf.Tensor:
    """The `[new, old]` matrix that resizes one axis as PyTorch does; TensorFlow's cubic differs."""
    points = (tf.cast(tf.range(new), tf.float32) + 0.5) * old / tf.cast(new, tf.float32) - 0.5
    taps = np.arange(-2, old + 2)
    gaps = tf.minimum(tf.abs(points[:, None] - tf.constant(taps, tf.float32)), 2)
    near, far = (1.25 * gaps - 2.25) * gaps**2 + 1, -0.75 * (((gaps - 5) * gaps + 8) * gaps - 4)
    beyond_repeats_edge = np.eye(old, dtype=np.float32)[np.clip(taps, 0, old - 1)]
    return tf.where(gaps < 1, near, far) @ beyond_repeats_edge


def resized_argmax(logits: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """The best class of `[h, w, C]` at each pixel of `size`, without holding all C at that size."""

    def advance(first: tf.Tensor, highest: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, ...]:
        some = resize(logits[..., first : first + _CLASSES_AT_ONCE], size)
        best, own = tf.reduce_max(some, -1), first + tf.argmax(some, -1, output_type=tf.int32)
        labels = tf.where(best > highest, own, labels)
        return first + _CLASSES_AT_ONCE, tf.maximum(best, highest), labels

    start = 0, tf.fill([size[0], size[1]], logits.dtype.min), tf.zeros([size[0], size[1]], tf.int32)
    shapes = tf.TensorShape([]), *[tf.TensorShape([None, None])] * 2
    return tf.while_loop(
        lambda first, *_: first < tf.shape(logits)[-1],
        advance,
        start,
        shapes,
        parallel_iterations=1,
    )[2]


def pad_to_multiple(images: tf.Tensor, multiple: int) -> tf.Tensor:
    """Pads float RGB `[B, H, W, 3]` at the bottom and right with the mean colour."""
    _, height, width, _ = ops.shape(images)
    bottom, right = -height % multiple, -width % multiple
    if isinstance(bottom, int) and isinstance(right, int) and bottom == right == 0:
        return images
    return pad(images, bottom, right)


def pad(images: tf.Tensor, bottom: Any, right: Any) -> tf.Tensor:
    mean = tf.constant(MEAN_COLOR, images.dtype)
    return tf.pad(images - mean, [(0, 0), (0, bottom), (0, right), (0, 0)]) + mean
