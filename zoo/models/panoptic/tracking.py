"""The two ways to carry instance ids from frame to frame. Their state is an argument."""

from typing import NamedTuple

import tensorflow as tf

from zoo.models.panoptic.grouping import Segments
from zoo.ops import instances

_FRAMES_REMEMBERED = 6
_NO_TRACK = -1


class Tracks(NamedTuple):
    """T objects of earlier frames. Lengths are in pixels of the heatmap.

    Attributes:
        ids: int32 `[T]`, from 1, over all classes.
        classes: int32 `[T]`.
        centers: `[T, 2]` as (y, x), where each was last seen.
        box_areas: `[T]`.
        ages: int32 `[T]`: the frames since then.
        issued: How many ids have been given out.
    """

    ids: tf.Tensor
    classes: tf.Tensor
    centers: tf.Tensor
    box_areas: tf.Tensor
    ages: tf.Tensor
    issued: tf.Tensor

    @classmethod
    def none(cls) -> "Tracks":
        empty = tf.zeros([0], tf.int32)
        return cls(empty, empty, tf.zeros([0, 2]), tf.zeros([0]), empty, tf.constant(0))


def follow_motion(
    found: Segments, points: tf.Tensor, motion: tf.Tensor, tracks: Tracks
) -> tuple[tf.Tensor, Tracks]:
    """Motion-DeepLab's: each instance, the surest first, takes the nearest free track of its class.

    A track is in reach within the root of its box's area. One that goes unseen waits six frames.

    Args:
        points: Of the pixels, `[H, W, 2]`.
        motion: `[H, W, 2]`, from each pixel to its object's centre in the frame before.

    Returns:
        The instances' ids, `[N]`, and the tracks for the next frame.
    """
    count, rows = tf.size(found.classes), tf.range(tf.size(tracks.ids))
    origins = instances.means(points + motion, found.owners, count)
    distances = tf.reduce_sum((origins[:, None] - tracks.centers) ** 2, axis=-1)
    fits = (found.classes[:, None] == tracks.classes) & (distances < tracks.box_areas)
    order = tf.argsort(found.scores, direction="DESCENDING", stable=True)

    def is_free(matches: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all(matches[:, None] != rows, axis=0)

    def claim(turn: tf.Tensor, matches: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        own = order[turn]
        nearness = tf.where(fits[own] & is_free(matches), 1 / (1 + distances[own]), 0)
        return turn + 1, tf.tensor_scatter_nd_update(matches, [[own]], [_best(nearness, axis=0)])

    unmatched = tf.fill([count], _NO_TRACK)
    _, matches = tf.while_loop(lambda turn, _: turn < count, claim, (0, unmatched))

    seen = _tracks_of(found, points, matches, tracks)
    waits = is_free(matches) & (tracks.ages + 1 < _FRAMES_REMEMBERED)
    older = tracks._replace(ages=tracks.ages + 1)
    columns = zip(seen[:-1], older[:-1], strict=True)
    joined = (tf.concat([new, old[waits]], axis=0) for new, old in columns)
    return seen.ids, Tracks._make([*joined, seen.issued])


def stitch(
    found: Segments, points: tf.Tensor, offsets: tf.Tensor, tracks: Tracks
) -> tuple[tf.Tensor, Tracks]:
    """ViP-DeepLab's: groups the frame's pixels a second time, on the centres of the frame before.

    An instance and such a group of its class that are each other's best overlap share an id.
    The arguments and results are those of `follow_motion`.
    """
    carried = instances.assign(points + offsets, found.owners > 0, tracks.centers)
    shape = tf.size(found.classes) + 1, tf.size(tracks.ids) + 1
    shared = instances.pair_sums(tf.ones_like(carried), found.owners, carried, shape)[1:, 1:]
    unions = tf.reduce_sum(shared, 1, keepdims=True) + tf.reduce_sum(shared, 0) - shared
    iou = tf.where(found.classes[:, None] == tracks.classes, shared / tf.maximum(unions, 1), 0)
    matches = _best(iou, axis=1)
    rivals = instances.paint(_best(iou, axis=0), matches + 1)
    matches = tf.where(rivals == tf.range(tf.size(matches)), matches, _NO_TRACK)
    seen = _tracks_of(found, points, matches, tracks)
    return seen.ids, seen


def _best(merits: tf.Tensor, axis: int) -> tf.Tensor:
    """The index of the highest merit, or `_NO_TRACK` where none is positive."""
    margins = [(int(each == axis), 0) for each in range(merits.shape.rank)]
    return tf.argmax(tf.pad(merits, margins), axis, output_type=tf.int32) - 1


def _tracks_of(found: Segments, points: tf.Tensor, matches: tf.Tensor, tracks: Tracks) -> Tracks:
    is_new = tf.cast(matches == _NO_TRACK, tf.int32)
    ids = instances.paint(tracks.ids, matches + 1) + is_new * (tracks.issued + tf.cumsum(is_new))
    box_areas = tf.reduce_prod(instances.extents(points, found.owners, tf.size(ids)), axis=1)
    issued = tracks.issued + tf.reduce_sum(is_new)
    return Tracks(ids, found.classes, found.centers, box_areas, tf.zeros_like(ids), issued)
