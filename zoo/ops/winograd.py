"""A 3x3 convolution with a quarter of the multiplications (Lavin and Gray, 2016: F(4x4, 3x3))."""

import numpy as np
import tensorflow as tf
from keras import ops

_TILE, _WINDOW = 4, 6
# Interpolating at these and at infinity loses less to rounding than the usual 0, ±1 and ±2.
_POINTS = (0, 1, -1, 0.5, -2)
_LEAST_CHANNELS, _LEAST_PIXELS = 128, 1024
_TYPICAL_BATCH = 6


def _transforms() -> tuple[np.ndarray, ...]:
    """For a window, a kernel and a tile of outputs, each flattened: `[36, 36 | 9]`, `[16, 36]`."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])

    along_one_axis = np.linalg.inv(evaluation(_WINDOW)).T, evaluation(3), evaluation(_TILE).T
    return tuple(np.kron(each, each) for each in along_one_axis)


_OF_WINDOW, _OF_KERNEL, _TO_TILE = _transforms()


def is_worth_transforming(features: tf.Tensor, filters: int) -> bool:
    """Whether the products outweigh the transforms. Half precision is too coarse for them."""
    batch, height, width, channels = features.shape
    if None in (height, width) or features.dtype not in (tf.float32, tf.float64):
        return False
    pixels = (batch or _TYPICAL_BATCH) * height * width
    return min(channels, filters) >= _LEAST_CHANNELS and pixels >= _LEAST_PIXELS


def winograd_conv(features: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Equals a convolution with stride 1 and "same" padding.

    Args:
        features: `[B, H, W, C]`, with all but B known.
        kernel: `[3, 3, C, F]`.
    """
    batch, height, width, channels = ops.shape(features)
    filters, points = kernel.shape[-1], _WINDOW**2
    down, across = -(-height // _TILE), -(-width // _TILE)

    def transform(matrix: np.ndarray, values: tf.Tensor) -> tf.Tensor:
        return tf.constant(matrix, values.dtype) @ tf.reshape(values, (matrix.shape[1], -1))

    margins = [(0, 0), (1, down * _TILE + 1 - height), (1, across * _TILE + 1 - width), (0, 0)]
    padded = tf.pad(features, margins)
    places = np.arange(padded.shape[1] * padded.shape[2], dtype=np.int32).reshape(padded.shape[1:3])
    windows = np.lib.stride_tricks.sliding_window_view(places, (_WINDOW, _WINDOW))[::_TILE, ::_TILE]
    indices = windows.reshape(-1, points).T[:, None] + tf.range(batch)[:, None] * places.size
    inputs = transform(_OF_WINDOW, tf.gather(tf.reshape(padded, (-1, channels)), indices))

    weights = tf.reshape(transform(_OF_KERNEL, kernel), (points, channels, filters))
    products = tf.reshape(inputs, (points, batch * down * across, channels)) @ weights
    tiles = tf.reshape(transform(_TO_TILE, products), (_TILE, _TILE, batch * down, across, filters))
    outputs = tf.transpose(tiles, (2, 0, 3, 1, 4))
    return tf.reshape(outputs, (batch, down * _TILE, across * _TILE, filters))[:, :height, :width]
