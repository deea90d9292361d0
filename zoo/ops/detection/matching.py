"""Decides which anchors or proposals learn from which object."""

from typing import NamedTuple

from keras import ops

from zoo.ops import random
from zoo.ops.backend import Tensor
from zoo.ops.detection import boxes as box_ops
from zoo.ops.indexing import argmax, ensure_shape, gather, top_k
from zoo.ops.loops import repeat

_MAX_PAIRS = 2**23  # Pairs of an object and a candidate held at once: 32 MB a tensor.
_TIE = 1e-5  # Anchors that all enclose a small object overlap it equally, but for rounding.


class Matches(NamedTuple):
    """Each candidate's match, all `[B, A]`. One neither positive nor negative is ignored."""

    object_index: Tensor
    is_positive: Tensor
    is_negative: Tensor


def match(
    objects: Tensor,
    candidates: Tensor,
    positive_iou: float,
    negative_iou: float,
    *,
    keep_best: int = 0,
) -> Matches:
    """Matches each of A candidates (anchors or proposals) to the object that it overlaps most.

    Args:
        objects: Boxes `[B, N, 4]`, with N at least 1.
        candidates: Boxes `[B, A, 4]` or `[1, A, 4]`. In both, a box without area is padding.
        positive_iou: A candidate is positive from this overlap up.
        negative_iou: It is negative below this one.
        keep_best: Makes so many of each object's best candidates positive, with any that tie, as
            long as they touch it.
    """
    objects, candidates = ops.stop_gradient(objects), ops.stop_gradient(candidates)
    (batch, count, _), (_, length, _) = ops.shape(objects), ops.shape(candidates)
    # A few objects at a time, and none of the padding at the end.
    pairs_per_object = ops.maximum(ops.cast(batch * length, "int32"), 1)
    chunk = ops.clip(ops.cast(_MAX_PAIRS, "int32") // pairs_per_object, 1, count)
    places = ops.arange(chunk, dtype="int32")
    is_object = ops.any(box_ops.has_area(objects), axis=0)
    last = ops.max(ops.where(is_object, ops.arange(count, dtype="int32"), 0))

    def compare(turn: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        max_iou, index, is_best = state
        indices = ops.minimum(turn * chunk + places, last)
        overlaps = box_ops.iou(ops.take(objects, indices, axis=1), candidates)
        if keep_best:
            is_best |= ops.any(overlaps > _kth_highest(overlaps, keep_best) * (1 - _TIE), axis=1)
        chunk_iou = ops.max(overlaps, axis=1)
        index = ops.where(chunk_iou > max_iou, turn * chunk + argmax(overlaps, axis=1), index)
        return ops.maximum(chunk_iou, max_iou), index, is_best

    start = tuple(ops.zeros((batch, length), dtype) for dtype in (objects.dtype, "int32", "bool"))
    max_iou, index, is_best = (
        ensure_shape(result, (objects.shape[0], candidates.shape[1]))
        for result in repeat(last // chunk + 1, compare, start)
    )
    is_positive = (max_iou >= positive_iou) | is_best
    is_negative = (max_iou < negative_iou) & ~is_positive & box_ops.has_area(candidates)
    return Matches(index, is_positive, is_negative)


def _kth_highest(values: Tensor, rank: int) -> Tensor:
    return ops.max(values, -1, keepdims=True) if rank == 1 else top_k(values, rank)[0][..., -1:]


def sample(matches: Matches, count: int, max_positives: int) -> tuple[Tensor, Matches]:
    """Samples `count` of each image's `[B, A]` matches at random: positives, then negatives.

    Returns their indices, `[B, count]`, and their matches. Where too few are positive or
    negative, the last are ignored ones. With fewer than `count` candidates, all are returned.
    """
    draws = ensure_shape(random.uniform(ops.shape(matches.is_positive)), matches.is_positive.shape)
    positive_draws = ops.where(matches.is_positive, draws, 0)
    lowest_drawn = top_k(positive_draws, max_positives)[0][:, -1:]
    is_drawn = matches.is_positive & (draws >= lowest_drawn)
    ranks, indices = top_k(
        ops.where(is_drawn, 2.0, ops.where(matches.is_negative, draws, 0)), count
    )
    object_index = gather(matches.object_index, indices, batch_dims=1)
    return indices, Matches(object_index, ranks > 1, (ranks > 0) & (ranks < 1))
