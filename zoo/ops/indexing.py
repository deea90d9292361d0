"""Picking and summing by index, where `keras.ops` lacks the op or traces it slowly."""

import math
from collections.abc import Sequence

import keras
from keras import ops

from zoo.ops import native
from zoo.ops.backend import Tensor, native_on_tensorflow

_PARTIAL_SUMS = 64


@native_on_tensorflow(native.gather)
def gather(values: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    """Indexes `[*batch, N, *rest]` by `[*batch, *more]`, to `[*batch, *more, *rest]`."""
    values, shape = ops.convert_to_tensor(values), tuple(ops.shape(indices))
    batch, (count, *rest) = shape[:batch_dims], values.shape[batch_dims:]
    starts = ops.arange(math.prod(batch), dtype="int32") * count
    rows = indices + ops.reshape(starts, (*batch, *[1] * (len(shape) - batch_dims)))
    return ops.reshape(values, (math.prod(batch) * count, *rest))[rows]


@native_on_tensorflow(native.weighted_rows)
def weighted_rows(table: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Sums rows of `[P, C]` by `indices` and `weights`, both `[N, K]`, to `[N, C]`.

    It adds up in the weights' precision, and holds the rows of one of the K taps at a time.
    """
    taps = zip(ops.unstack(indices, axis=1), ops.unstack(weights[..., None], axis=1), strict=True)
    total = sum(ops.cast(gather(table, rows), weight.dtype) * weight for rows, weight in taps)
    return ops.cast(total, table.dtype)


@native_on_tensorflow(native.argmax)
def argmax(values: Tensor, axis: int) -> Tensor:
    """Returns the int32 index of the first maximum, in the shape of `values` without `axis`."""
    return ops.cast(ops.argmax(values, axis), "int32")


@native_on_tensorflow(native.top_k)
def top_k(values: Tensor, count: int | Tensor) -> tuple[Tensor, Tensor]:
    """Returns the top K <= `count` of `[..., N]`, sorted, and int32 indices, both `[..., K]`."""
    count = min(count, values.shape[-1])
    if keras.backend.backend() == "torch":  # Its `topk` leaves equal values in any order.
        indices = ops.argsort(-values)[..., :count]
        return gather(values, indices, len(values.shape) - 1), indices
    return tuple(ops.top_k(values, count))


@native_on_tensorflow(native.segment_sum)
def segment_sum(values: Tensor, segments: Tensor, count: int | Tensor) -> Tensor:
    """Adds `[*segments.shape, ...]` up to `[count, ...]`. A negative segment is left out."""
    values, segments = _flattened(values, segments)
    # In float32, one running sum over a large segment would stop growing.
    bins = (segments + 1) * _PARTIAL_SUMS + ops.arange(len(segments), dtype="int32") % _PARTIAL_SUMS
    partial = ops.segment_sum(values, bins, (count + 1) * _PARTIAL_SUMS)
    return ops.sum(ops.reshape(partial, (count + 1, _PARTIAL_SUMS, *values.shape[1:])), 1)[1:]


@native_on_tensorflow(native.segment_max)
def segment_max(values: Tensor, segments: Tensor, count: int | Tensor) -> Tensor:
    """Takes maxima of `[*segments.shape, ...]`, to `[count, ...]`, as `segment_sum` takes sums.

    An empty segment gets a value below any other.
    """
    values, segments = _flattened(values, segments)
    return ops.segment_max(values, segments + 1, count + 1)[1:]


@native_on_tensorflow(native.ensure_shape)
def ensure_shape(values: Tensor, shape: Sequence[int | None]) -> Tensor:
    """Returns `values` as they are, marked with a `shape` that tracing cannot infer."""
    return values


def _flattened(values: Tensor, segments: Tensor) -> tuple[Tensor, Tensor]:
    rows, rest = math.prod(segments.shape), values.shape[len(segments.shape) :]
    return ops.reshape(values, (rows, *rest)), ops.reshape(segments, (rows,))
