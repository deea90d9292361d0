"""An atrous convolution that does no arithmetic on padding."""

import itertools
from typing import Any

import tensorflow as tf
from keras import ops


def is_mostly_padding(rate: int, height: int | None, width: int | None) -> bool:
    """Whether enough taps fall outside the map for `atrous_conv` to beat the stock kernel."""
    side = min(height or 32, width or 32)  # Unknown sizes are taken for a typical ASPP input.
    return 8 * rate > side


def atrous_conv(features: tf.Tensor, kernel: tf.Tensor, rate: int) -> tf.Tensor:
    """Equals a dilated convolution with stride 1 and "same" padding.

    Each tap becomes a matrix product on just the part of the map that it overlaps.

    Args:
        features: `[B, H, W, C]`.
        kernel: `[K, K, C, F]` with K odd.
        rate: The distance between taps, in pixels.
    """
    _, height, width, _ = ops.shape(features)
    size = kernel.shape[0]
    taps = tf.unstack(tf.reshape(kernel, [size * size, *kernel.shape[2:]]))
    offsets = [rate * (index - size // 2) for index in range(size)]
    parts = []
    for tap, (down, right) in zip(taps, itertools.product(offsets, offsets), strict=True):
        if _misses(down, height) or _misses(right, width):
            continue
        (top, rows, above), (left, columns, before) = _overlap(down, height), _overlap(right, width)
        # The gradient of indexing is several times slower than that of `slice`.
        seen = tf.slice(features, [0, top, left, 0], [-1, rows, columns, -1])
        # Not conv2d, whose kernel gradient is uninitialised memory when the slice is empty.
        part = tf.tensordot(seen, tap, axes=1)
        parts.append(tf.pad(part, [(0, 0), (above, top), (before, left), (0, 0)]))
    return tf.ensure_shape(tf.add_n(parts), [*features.shape[:3], kernel.shape[-1]])


def _misses(offset: int, length: Any) -> bool:
    return isinstance(length, int) and abs(offset) >= length


def _overlap(offset: int, length: Any) -> tuple[Any, Any, Any]:
    """Along one axis: the first input that a tap reads, how many, and the first output's place."""
    outside = abs(offset) if isinstance(length, int) else tf.minimum(abs(offset), length)
    return (outside, length - outside, 0) if offset >= 0 else (0, length - outside, outside)
