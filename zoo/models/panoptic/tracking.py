"""The two ways to carry instance ids from frame to frame. Their state is an argument."""

from typing import NamedTuple

from keras import ops

from zoo.models.panoptic.grouping import Segments
from zoo.ops.backend import Tensor
from zoo.ops.image import instances
from zoo.ops.indexing import argmax, top_k
from zoo.ops.loops import repeat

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

    ids: Tensor
    classes: Tensor
    centers: Tensor
    box_areas: Tensor
    ages: Tensor
    issued: Tensor

    @classmethod
    def none(cls) -> "Tracks":
        """Returns the state without any track."""
        empty = ops.zeros((0,), "int32")
        return cls(
            empty,
            empty,
            ops.zeros((0, 2), "float32"),
            ops.zeros((0,), "float32"),
            empty,
            ops.zeros((), "int32"),
        )


def follow_motion(
    segments: Segments, points: Tensor, motion: Tensor, tracks: Tracks
) -> tuple[Tensor, Tracks]:
    """Links instances to tracks as Motion-DeepLab does.

    Each instance, the most confident first, takes the nearest free track of its class. A
    track is in reach within the root of its box's area. One that goes unseen waits six frames.

    Args:
        points: The pixels' (y, x), `[H, W, 2]`.
        motion: `[H, W, 2]`, from each pixel to its object's centre in the frame before.

    Returns:
        The instances' ids, `[N]`, and the tracks for the next frame.
    """
    count = ops.shape(segments.classes)[0]
    rows = ops.arange(ops.shape(tracks.ids)[0], dtype="int32")
    origins = instances.means(points + motion, segments.instance_map, count)
    distances = ops.sum((origins[:, None] - tracks.centers) ** 2, axis=-1)
    fits = (segments.classes[:, None] == tracks.classes) & (distances < tracks.box_areas)
    _, order = top_k(segments.scores, count)

    def is_free(matches: Tensor) -> Tensor:
        return ops.all(matches[:, None] != rows, axis=0)

    def claim(turn: int | Tensor, matches: Tensor) -> Tensor:
        instance = order[turn]
        nearness = ops.where(fits[instance] & is_free(matches), 1 / (1 + distances[instance]), 0)
        return ops.where(
            ops.arange(count, dtype="int32") == instance, _best(nearness, axis=0), matches
        )

    matches = repeat(count, claim, ops.zeros((count,), "int32") + _NO_TRACK)

    seen = _tracks_of(segments, points, matches, tracks)
    waits = is_free(matches) & (tracks.ages + 1 < _FRAMES_REMEMBERED)
    older = tracks._replace(ages=tracks.ages + 1)
    columns = zip(seen[:-1], older[:-1], strict=True)
    joined = (ops.concatenate([new, old[waits]], axis=0) for new, old in columns)
    return seen.ids, Tracks._make([*joined, seen.issued])


def stitch(
    segments: Segments, points: Tensor, offsets: Tensor, tracks: Tracks
) -> tuple[Tensor, Tracks]:
    """Links instances to tracks as ViP-DeepLab does, with the shapes of `follow_motion`.

    It groups the frame's pixels a second time, on the centres of the frame before. An instance and
    such a group of its class share an id if they are each other's best overlap.
    """
    carried = instances.assign(points + offsets, segments.instance_map > 0, tracks.centers)
    shape = ops.shape(segments.classes)[0] + 1, ops.shape(tracks.ids)[0] + 1
    overlaps = instances.pair_sums(ops.ones_like(carried), segments.instance_map, carried, shape)
    shared = overlaps[1:, 1:]
    unions = ops.sum(shared, 1, keepdims=True) + ops.sum(shared, 0) - shared
    iou = ops.where(segments.classes[:, None] == tracks.classes, shared / ops.maximum(unions, 1), 0)
    matches = _best(iou, axis=1)
    matched_back = instances.paint(_best(iou, axis=0), matches + 1)
    is_mutual = matched_back == ops.arange(ops.shape(matches)[0], dtype="int32")
    matches = ops.where(is_mutual, matches, _NO_TRACK)
    seen = _tracks_of(segments, points, matches, tracks)
    return seen.ids, seen


def _best(scores: Tensor, axis: int) -> Tensor:
    """Returns the index of the highest score, or `_NO_TRACK` where none is positive."""
    margins = [(int(index == axis), 0) for index in range(len(scores.shape))]
    return argmax(ops.pad(scores, margins), axis) - 1


def _tracks_of(segments: Segments, points: Tensor, matches: Tensor, tracks: Tracks) -> Tracks:
    is_new = ops.cast(matches == _NO_TRACK, "int32")
    ids = instances.paint(tracks.ids, matches + 1) + is_new * (tracks.issued + ops.cumsum(is_new))
    box_areas = ops.prod(
        instances.extents(points, segments.instance_map, ops.shape(ids)[0]), axis=1
    )
    issued = tracks.issued + ops.sum(is_new)
    return Tracks(ids, segments.classes, segments.centers, box_areas, ops.zeros_like(ids), issued)
