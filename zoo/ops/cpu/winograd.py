"""Convolutions with under half the multiplications, tile by tile (Lavin and Gray, 2016).

With a stride, each square of stride x stride pixels counts as one pixel with more channels.
"""

from __future__ import annotations

import functools

import numpy as np
from keras import ops

from zoo.ops.backend import tf
from zoo.ops.cpu.unfolded import same_margins
from zoo.ops.kernels import use_tuned_kernels

# Interpolating at these and at infinity loses less to rounding than the usual 0, ±1 and ±2.
_POINTS = (0, 1, -1, 0.5, -2)
_MIN_CHANNELS, _MIN_PIXELS = 128, 1024
_TYPICAL_BATCH = 6
_MANY_WEIGHTS = 2**16


def is_worth_transforming(features: tf.Tensor, channels: int, stride: int = 1) -> bool:
    """Returns whether Winograd pays off on `[B, H, W, C]`. Half precision is too coarse for it.

    Args:
        channels: The channels on the other side of the convolution.
        stride: The factor by which that side is smaller.
    """
    batch, height, width, own_channels = features.shape
    if None in (height, width) or features.dtype not in (tf.float32, tf.float64):
        return False
    pixels = (batch or _TYPICAL_BATCH) * height * width // stride**2
    return min(own_channels * stride**2, channels) >= _MIN_CHANNELS and pixels >= _MIN_PIXELS


def winograd_conv(features: tf.Tensor, kernel: tf.Tensor, stride: int = 1) -> tf.Tensor:
    """Computes a convolution with "same" padding, to `[B, H / stride, W / stride, F]`.

    Args:
        features: `[B, H, W, C]`, with all but B known.
        kernel: `[K, K, C, F]`, where K is 2, 3 or 4 times the stride.
    """
    batch, height, width, channels = ops.shape(features)
    tiling = _Tiling(batch, (height, width), kernel, stride)
    tile, (down, across), filters = tiling.tile, tiling.counts, kernel.shape[-1]

    pixels = tf.reshape(tf.pad(features, tiling.margins), (-1, channels))
    windows = _apply(tiling.of_window, tf.gather(pixels, tiling.indices))
    products = tiling.weigh(windows)
    tiles = tf.reshape(
        _apply(tiling.to_tile, products), (tile, tile, batch * down, across, filters)
    )
    outputs = tf.transpose(tiles, (2, 0, 3, 1, 4))
    outputs = tf.reshape(outputs, (batch, down * tile, across * tile, filters))
    return tf.slice(outputs, [0, 0, 0, 0], [-1, -(-height // stride), -(-width // stride), -1])


def winograd_transposed_conv(features: tf.Tensor, kernel: tf.Tensor, stride: int) -> tf.Tensor:
    """Runs `winograd_conv` in reverse, on `[B, H, W, C]` with a `[K, K, F, C]` kernel.

    The result is `[B, H x stride, W x stride, F]`.
    """
    batch, height, width, channels = ops.shape(features)
    size = height * stride, width * stride
    tiling = _Tiling(batch, size, kernel, stride)
    tile, (down, across), filters = tiling.tile, tiling.counts, kernel.shape[2]

    whole = tf.pad(features, [(0, 0), (0, -height % tile), (0, -width % tile), (0, 0)])
    tiles = tf.reshape(whole, (batch * down, tile, across, tile, channels))
    products = _apply(tiling.to_tile.T, tf.transpose(tiles, (1, 3, 0, 2, 4)))
    windows = tiling.weigh(products, transposed=True)
    pixels = tf.reshape(_apply(tiling.of_window.T, windows), (-1, filters))
    rows, columns = tiling.padded_size
    padded = tf.math.unsorted_segment_sum(pixels, tiling.indices, batch * rows * columns)
    corner = [before for before, _ in tiling.margins]
    return tf.slice(tf.reshape(padded, (batch, rows, columns, filters)), corner, [-1, *size, -1])


class _Tiling:
    """Cuts a convolution's inputs of `size` into windows, each of which gives a tile of outputs.

    Attributes:
        indices: The windows' pixels in the padded batch, by point, image, window and phase.
    """

    def __init__(
        self, batch: int | tf.Tensor, size: tuple[int, int], kernel: tf.Tensor, stride: int
    ) -> None:
        side, _, channels, filters = kernel.shape
        taps = side // stride
        self.tile = tile = min(4, len(_POINTS) + 2 - taps)
        self.of_window, of_kernel, self.to_tile = _transforms(tile, taps)
        self.counts = [-(-length // (stride * tile)) for length in size]
        self.padded_size = rows, columns = [(n * tile + taps - 1) * stride for n in self.counts]
        (top, _), (left, _) = same_margins(size, side, stride)
        self.margins = [
            (0, 0),
            (top, rows - top - size[0]),
            (left, columns - left - size[1]),
            (0, 0),
        ]
        self._rows = len(self.of_window), batch * self.counts[0] * self.counts[1]

        places = np.arange(rows * columns, dtype=np.int32)
        places = places.reshape(rows // stride, stride, -1, stride).swapaxes(1, 2)
        windows = np.lib.stride_tricks.sliding_window_view(places, [tile + taps - 1] * 2, (0, 1))
        by_point = windows[::tile, ::tile].reshape(-1, len(self.of_window)).T
        self.indices = tf.reshape(by_point[:, None] + tf.range(batch)[:, None] * places.size, [-1])

        by_tap = tf.transpose(tf.reshape(kernel, (taps, stride, taps, stride, -1)), (0, 2, 1, 3, 4))
        self._weights = tf.reshape(_apply(of_kernel, by_tap), (-1, stride**2 * channels, filters))

    def weigh(self, values: tf.Tensor, transposed: bool = False) -> tf.Tensor:
        """Multiplies each point's rows by its own matrix of the transformed kernel."""
        _, inputs, outputs = self._weights.shape
        values = tf.reshape(values, (*self._rows, outputs if transposed else inputs))
        multiply = functools.partial(tf.matmul, transpose_b=transposed)
        if use_tuned_kernels() and inputs * outputs >= _MANY_WEIGHTS:
            # Without oneDNN, the batched kernel reaches two thirds of the plain one's speed.
            return tf.stack([*map(multiply, tf.unstack(values), tf.unstack(self._weights))])
        return multiply(values, self._weights)


@functools.cache
def _transforms(tile: int, taps: int) -> tuple[np.ndarray, ...]:
    """Returns the flattened transforms of a window, of a kernel and of a tile of outputs."""
    window = tile + taps - 1

    def evaluation(terms: int) -> np.ndarray:
        finite = np.vander(_POINTS[: window - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    along_one_axis = np.linalg.inv(evaluation(window)).T, evaluation(taps), evaluation(tile).T
    return tuple(np.kron(matrix, matrix) for matrix in along_one_axis)


def _apply(matrix: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    return tf.constant(matrix, values.dtype) @ tf.reshape(values, (matrix.shape[1], -1))
