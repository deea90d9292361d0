"""Decides which anchors or proposals learn from which object."""

from typing import NamedTuple

import tensorflow as tf

from zoo.ops import boxes as box_ops
from zoo.ops import random

_TIE = 1e-5  # Anchors that all enclose a small object overlap it equally, but for rounding.


class Matches(NamedTuple):
    """Of each candidate, `[B, A]`. One that is neither positive nor negative is ignored."""

    object_index: tf.Tensor
    is_positive: tf.Tensor
    is_negative: tf.Tensor


def match(
    objects: tf.Tensor,
    candidates: tf.Tensor,
    positive_iou: float,
    negative_iou: float,
    *,
    keep_best: int = 0,
) -> Matches:
    """Pairs each candidate with the object that it overlaps most.

    Args:
        objects: Boxes `[B, N, 4]`, with N at least 1.
        candidates: Boxes `[B, A, 4]` or `[1, A, 4]`. In both, a box without area is padding.
        positive_iou: A candidate is positive from this overlap up.
        negative_iou: It is negative below this one.
        keep_best: Makes so many of each object's best candidates positive, with any that tie, as
            long as they touch it.
    """
    overlaps = box_ops.iou(objects, candidates)
    largest = tf.reduce_max(overlaps, axis=1)
    is_positive = largest >= positive_iou
    if keep_best:
        enough = top_k(overlaps, keep_best).values[..., -1:] * (1 - _TIE)
        is_positive |= tf.reduce_any(overlaps > enough, axis=1)
    is_negative = (largest < negative_iou) & ~is_positive & box_ops.has_area(candidates)
    return Matches(tf.argmax(overlaps, axis=1, output_type=tf.int32), is_positive, is_negative)


def sample(matches: Matches, count: int, most_positives: int) -> tuple[tf.Tensor, Matches]:
    """Draws `count` candidates from each image at random: first positives, then negatives.

    Returns their indices, `[B, count]`, and their matches. Where too few are positive or
    negative, the last are ignored ones. With fewer than `count` candidates, all are returned.
    """
    lots = tf.ensure_shape(random.uniform(tf.shape(matches.is_positive)), matches.is_positive.shape)
    positive_lots = tf.where(matches.is_positive, lots, 0)
    lowest_winner = top_k(positive_lots, most_positives).values[:, -1:]
    is_drawn = matches.is_positive & (lots >= lowest_winner)
    ranks, indices = top_k(tf.where(is_drawn, 2.0, tf.where(matches.is_negative, lots, 0)), count)
    object_index = tf.gather(matches.object_index, indices, batch_dims=1)
    return indices, Matches(object_index, ranks > 1, (ranks > 0) & (ranks < 1))


def top_k(values: tf.Tensor, count: int) -> tf.Tensor:
    """As `tf.math.top_k`, but `count` may exceed the length of the last axis."""
    length = values.shape[-1]
    return tf.math.top_k(
        values, tf.minimum(count, tf.shape(values)[-1]) if length is None else min(count, length)
    )
