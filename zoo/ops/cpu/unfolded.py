"""Convolutions as one matrix product over the whole batch.

On a CPU the stock kernels go through the weights once for each image, or copy them into another
layout first. With small maps and many channels, that costs more than the arithmetic.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from keras import ops

from zoo.ops.backend import tf

_MIN_CHANNELS = 32


def is_worth_unfolding(features: tf.Tensor, channels: int) -> bool:
    """Returns whether these kernels beat the stock ones on `[B, H, W, C]`.

    Windows are copied pixel by pixel, so the larger map must have enough `channels`.
    """
    is_known = None not in features.shape[1:3]
    return is_known and channels >= _MIN_CHANNELS and features.dtype in (tf.float32, tf.float64)


def pointwise_conv(features: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    """Multiplies each pixel of `[B, H, W, C]` by a `[C, F]` matrix, to `[B, H, W, F]`."""
    outputs = _product(tf.reshape(features, (-1, matrix.shape[0])), matrix)
    return tf.reshape(outputs, (*ops.shape(features)[:3], matrix.shape[1]))


def matrix_gradient(rows: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    """Returns the `[C, F]` gradient of `rows @ matrix`, from `[N, C]` and upstream `[N, F]`.

    Eigen takes nearly twice as long to make a tall result as a wide one.
    """
    if rows.shape[1] > upstream.shape[1]:
        return tf.transpose(matrix_gradient(upstream, rows))
    return tf.matmul(rows, upstream, transpose_a=True)


def _product(rows: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    @tf.custom_gradient
    def multiply(rows: tf.Tensor, matrix: tf.Tensor) -> tuple[tf.Tensor, Any]:
        def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            upstream.set_shape([None, matrix.shape[1]])
            return tf.matmul(upstream, matrix, transpose_b=True), matrix_gradient(rows, upstream)

        return rows @ matrix, gradients

    return multiply(rows, matrix) if matrix.shape[0] > matrix.shape[1] else rows @ matrix


def unfolded_conv(features: tf.Tensor, kernel: tf.Tensor, stride: int) -> tf.Tensor:
    """Convolves `[B, H, W, C]` by `[K, K, C, F]`, to `[B, H / stride, W / stride, F]`.

    The padding is "same".
    """
    batch, height, width, channels = ops.shape(features)
    side, filters = kernel.shape[0], kernel.shape[-1]
    indices, margins = _windows(batch, (height, width), side, stride)
    pixels = tf.reshape(tf.pad(features, [(0, 0), *margins, (0, 0)]), (-1, channels))
    windows = tf.reshape(tf.gather(pixels, indices), (-1, side * side * channels))
    outputs = windows @ tf.reshape(kernel, (-1, filters))
    return tf.reshape(outputs, (batch, -(-height // stride), -(-width // stride), filters))


def folded_conv(features: tf.Tensor, kernel: tf.Tensor, stride: int) -> tf.Tensor:
    """Applies a transposed `[K, K, F, C]` convolution with "same" padding to `[B, H, W, C]`.

    The result is `[B, H x stride, W x stride, F]`.
    """
    batch, height, width, channels = ops.shape(features)
    side, filters, size = kernel.shape[0], kernel.shape[2], (height * stride, width * stride)
    indices, ((top, bottom), (left, right)) = _windows(batch, size, side, stride)
    pixels, weights = (tf.reshape(x, (-1, channels)) for x in (features, kernel))
    windows = tf.reshape(tf.matmul(pixels, weights, transpose_b=True), (-1, filters))
    rows, columns = top + size[0] + bottom, left + size[1] + right
    padded = tf.math.unsorted_segment_sum(windows, indices, batch * rows * columns)
    padded = tf.reshape(padded, (batch, rows, columns, filters))
    return tf.slice(padded, [0, top, left, 0], [-1, *size, -1])


def same_margins(size: tuple[int, int], side: int, stride: int) -> list[tuple[int, int]]:
    """Returns what "same" padding adds before and after each axis."""
    extra = [max(side - (length % stride or stride), 0) for length in size]
    return [(total // 2, total - total // 2) for total in extra]


def _windows(
    batch: int | tf.Tensor, size: tuple[int, int], side: int, stride: int
) -> tuple[tf.Tensor, list[tuple[int, int]]]:
    """Returns the indices of each window's pixels in the padded batch, and the margins."""
    margins = same_margins(size, side, stride)
    padded_size = np.sum(margins, axis=1) + size
    places = np.arange(padded_size.prod(), dtype=np.int32).reshape(padded_size)
    windows = np.lib.stride_tricks.sliding_window_view(places, (side, side))[::stride, ::stride]
    indices = windows.ravel() + tf.range(batch)[:, None] * places.size
    return tf.reshape(indices, [-1]), margins
