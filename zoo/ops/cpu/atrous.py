"""An atrous convolution that does no arithmetic on padding."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from keras import ops

from zoo.ops.backend import tf
from zoo.ops.cpu.unfolded import matrix_gradient


def is_mostly_padding(rate: int, height: int | None, width: int | None) -> bool:
    """Returns whether enough taps miss the map for `atrous_conv` to beat the stock kernel."""
    side = min(height or 32, width or 32)  # Unknown sizes are taken for a typical ASPP input.
    return 8 * rate > side


def atrous_conv(features: tf.Tensor, kernel: tf.Tensor, rate: int) -> tf.Tensor:
    """Computes a dilated convolution with stride 1 and "same" padding, to `[B, H, W, F]`.

    Each tap becomes a matrix product on just the part of the map that it overlaps.

    Args:
        features: `[B, H, W, C]`.
        kernel: `[K, K, C, F]` with K odd.
        rate: The distance between taps, in pixels.
    """

    # The derived gradient would keep every tap's part of the map, and pad each back to full size.
    @tf.custom_gradient
    def convolve(features: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
        def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            of_kernel = _kernel_gradient(features, upstream, kernel.shape[0], rate)
            return _sum_of_taps(upstream, kernel, rate, backward=True), of_kernel

        return _sum_of_taps(features, kernel, rate), gradients

    return convolve(features, tf.convert_to_tensor(kernel))


def _sum_of_taps(
    features: tf.Tensor, kernel: tf.Tensor, rate: int, *, backward: bool = False
) -> tf.Tensor:
    """Adds up the taps' products. `backward` mirrors and transposes the kernel, without a copy."""
    taps = tf.unstack(tf.reshape(kernel, [-1, *kernel.shape[2:]]))[:: -1 if backward else 1]
    channels, filters = kernel.shape[2:][:: -1 if backward else 1]
    total = None
    for tap, overlap in zip(taps, _overlaps(features, kernel.shape[0], rate), strict=True):
        if overlap is None:
            continue
        with tf.control_dependencies([] if total is None else [total]):  # One part at a time.
            part = tf.slice(features, overlap.source, overlap.size)
        # Not conv2d, which leaves uninitialised memory when the slice is empty.
        rows = tf.matmul(tf.reshape(part, (-1, channels)), tap, transpose_b=backward)
        part = tf.reshape(rows, (*ops.shape(part)[:3], filters))
        part = tf.pad(part, list(zip(overlap.target, overlap.source, strict=True)))
        total = part if total is None else total + part
    return tf.ensure_shape(total, [*features.shape[:3], filters])


def _kernel_gradient(features: tf.Tensor, upstream: tf.Tensor, size: int, rate: int) -> tf.Tensor:
    channels, filters = features.shape[-1], upstream.shape[-1]
    taps = []
    for overlap in _overlaps(features, size, rate):
        if overlap is None:
            taps.append(tf.zeros((channels, filters), features.dtype))
            continue
        with tf.control_dependencies([upstream, *taps]):
            seen = tf.reshape(tf.slice(features, overlap.source, overlap.size), (-1, channels))
            made = tf.reshape(tf.slice(upstream, overlap.target, overlap.size), (-1, filters))
        taps.append(matrix_gradient(seen, made))
    return tf.reshape(tf.stack(taps), (size, size, channels, filters))


class _Overlap(NamedTuple):
    """Where a tap reads, where it writes, and how much, along the four axes."""

    source: list[int | tf.Tensor]
    target: list[int | tf.Tensor]
    size: list[int | tf.Tensor]


def _overlaps(features: tf.Tensor, size: int, rate: int) -> Iterator[_Overlap | None]:
    """Yields each tap's overlap, row by row, or None for a tap that is known to miss the map."""
    _, height, width, _ = ops.shape(features)
    offsets = [rate * (index - size // 2) for index in range(size)]
    for down, right in itertools.product(offsets, offsets):
        if _misses(down, height) or _misses(right, width):
            yield None
            continue
        (top, rows, above), (left, columns, before) = _along(down, height), _along(right, width)
        yield _Overlap([0, top, left, 0], [0, above, before, 0], [-1, rows, columns, -1])


def _misses(offset: int, length: int | tf.Tensor) -> bool:
    return isinstance(length, int) and abs(offset) >= length


def _along(offset: int, length: int | tf.Tensor) -> tuple[int | tf.Tensor, ...]:
    """Returns, for one axis, the first input that a tap reads, how many, and the first output."""
    outside = abs(offset) if isinstance(length, int) else tf.minimum(abs(offset), length)
    return (outside, length - outside, 0) if offset >= 0 else (0, length - outside, outside)
