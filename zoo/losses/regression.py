"""Losses on per-pixel values: heatmaps, offsets and depth."""

from keras import ops

from zoo.losses.term import LossTerm
from zoo.ops.backend import Tensor

_TINY = 1e-8


def squared_error(truth: Tensor, predicted: Tensor, weights: Tensor) -> LossTerm:
    """Returns the mean squared error of two `[B, H, W, C]` maps, weighted by `[B, H, W]`."""
    return _weighted(ops.square(predicted - ops.cast(truth, predicted.dtype)), weights)


def absolute_error(truth: Tensor, predicted: Tensor, weights: Tensor) -> LossTerm:
    """Returns the mean absolute error of two `[B, H, W, C]` maps, weighted by `[B, H, W]`."""
    return _weighted(ops.abs(predicted - ops.cast(truth, predicted.dtype)), weights)


def depth_error(truth: Tensor, predicted: Tensor) -> LossTerm:
    """Returns the log error's variance plus the RMS relative error, of two `[B, H, W]` depths.

    A true depth of 0 is unknown. The mean is over the images that have any other.
    """
    truth = ops.cast(truth, predicted.dtype)
    is_known = truth > 0
    pixels = ops.sum(ops.cast(is_known, predicted.dtype), axis=(1, 2))
    ratio = ops.where(is_known, predicted / ops.where(is_known, truth, 1), 1)

    def mean(values: Tensor) -> Tensor:
        return ops.sum(values, axis=(1, 2)) / ops.maximum(pixels, 1)

    log_error = ops.log(ops.maximum(ratio, _TINY))
    relative_error = ops.sqrt(mean((1 - ratio) ** 2) + _TINY)  # A root has no gradient at 0.
    errors = mean(log_error**2) - mean(log_error) ** 2 + relative_error
    counts = ops.cast(pixels > 0, errors.dtype)
    return LossTerm(ops.sum(errors * counts), ops.sum(counts))


def _weighted(errors: Tensor, weights: Tensor) -> LossTerm:
    weights = ops.cast(weights, errors.dtype)
    return LossTerm(ops.sum(ops.mean(errors, axis=-1) * weights), ops.sum(weights))
