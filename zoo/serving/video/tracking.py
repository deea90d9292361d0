"""Gives a detector's boxes ids that last through a video, as ByteTrack does (Zhang et al., 2022).

The maintained Python trackers need OpenCV's desktop build, which does not import on a server.
"""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from hotcoco import mask as coco
from scipy.optimize import linear_sum_assignment

from zoo.serving.results.base import Arrays, Input

MIN_SCORE = 0.1
"""Weaker boxes are of no use, even for keeping a track alive."""
FRAMES_TO_CONFIRM = 3
"""A track gets its id once it has been shown in so many frames. Stray boxes seldom last."""
_LONGEST_WAIT = 2 * (FRAMES_TO_CONFIRM - 1)  # A new track may miss every other frame.
_CONFIDENT = 0.5
_MIN_IOU, _MIN_WEAK_IOU = 0.2, 0.5
_PATIENCE = 30  # Frames for which a lost track waits.
# Standard deviations of the Kalman filter, as shares of a box's sides.
_POSITION_NOISE, _VELOCITY_NOISE = 1 / 20, 1 / 160
_MOTION = np.array([[1.0, 1.0], [0.0, 1.0]])


@dataclasses.dataclass(eq=False)
class _Track:
    """`state` is `[2, 4]`: the centre's x and y, the width and the height, above their speeds.

    All four have the same `covariance`, `[2, 2]`, in units of the box's sides.

    Attributes:
        id: 0 until it is confirmed.
        awaiting_id: Where its id is to be filled in then: earlier frames' ids, and its row in each.
    """

    label: int
    state: np.ndarray
    covariance: np.ndarray
    id: int = 0
    awaiting_id: list[tuple[np.ndarray, int]] = dataclasses.field(default_factory=list)
    is_confident: bool = False
    frames_lost: int = 0

    @property
    def bbox(self) -> np.ndarray:
        centre, sides = self.state[0, :2], np.maximum(self.state[0, 2:], 1e-3)
        return np.concatenate([centre - sides / 2, sides])

    def predict(self) -> None:
        if self.frames_lost:
            self.state[1, 2:] = 0
        self.state = _MOTION @ self.state
        noise = np.diag([_POSITION_NOISE, _VELOCITY_NOISE]) ** 2
        self.covariance = _MOTION @ self.covariance @ _MOTION.T + noise
        self.frames_lost += 1

    def correct(self, measured: np.ndarray) -> None:
        gain = self.covariance[0] / (self.covariance[0, 0] + _POSITION_NOISE**2)
        self.state += np.outer(gain, measured - self.state[0])
        self.covariance -= np.outer(gain, self.covariance[0])
        self.frames_lost = 0


class ByteTracker:
    """Matches confident boxes to the tracks first, and weak ones to the tracks that are left."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._count = 0

    def update(
        self, boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, is_shown: np.ndarray
    ) -> np.ndarray:
        """Takes the next frame, and returns each box's id, from 1, or 0 for none.

        When a track is confirmed, its id is also written into the arrays of the frames before.

        Args:
            boxes: `[N, 4]` as left, top, right, bottom.
            is_shown: `[N]`. Those that may begin a track. The others only keep tracks alive.
        """
        sides = (boxes[:, 2:] - boxes[:, :2]).astype(float)
        bboxes, measured = (np.hstack([boxes[:, :2] + each * sides, sides]) for each in (0, 0.5))
        ids, is_free = np.zeros(len(boxes), np.int32), np.ones(len(boxes), bool)
        for track in self._tracks:
            track.predict()

        def follow(track: _Track, row: int) -> None:
            ids[row], is_free[row] = track.id, False
            track.is_confident |= is_confident[row]
            if not track.id and is_shown[row]:
                track.awaiting_id.append((ids, row))

        def match(tracks: list[_Track], rows: np.ndarray, min_iou: float) -> None:
            tracks = [each for each in tracks if each.frames_lost]
            for row, track in _pairs(tracks, bboxes, classes, rows & is_free, min_iou):
                track.correct(measured[row])
                follow(track, row)

        # A low threshold shows many stray boxes, whose tracks must not take an object's box.
        is_confident = is_shown & (scores >= _CONFIDENT)
        strong = [each for each in self._tracks if each.is_confident]
        match(strong, is_confident, _MIN_IOU)
        match([each for each in self._tracks if each.id], is_shown, _MIN_IOU)
        match(self._tracks, is_shown, _MIN_IOU)
        recent = [each for each in self._tracks if each.frames_lost == 1]
        match(recent, scores >= MIN_SCORE, _MIN_WEAK_IOU)

        for row in np.flatnonzero(is_shown & is_free).tolist():
            state = np.stack([measured[row], np.zeros(4)])
            doubt = np.diag([2 * _POSITION_NOISE, 10 * _VELOCITY_NOISE]) ** 2
            self._tracks.append(_Track(classes[row], state, doubt))
            follow(self._tracks[-1], row)
        for track in self._tracks:
            if len(track.awaiting_id) >= FRAMES_TO_CONFIRM:
                self._confirm(track)
        self._tracks = [e for e in self._tracks if e.frames_lost <= (_PATIENCE if e.id else 1)]
        return ids

    def _confirm(self, track: _Track) -> None:
        track.id = self._count = self._count + 1
        while track.awaiting_id:
            ids, row = track.awaiting_id.pop()
            ids[row] = track.id


def with_ids(
    frames: Iterable[tuple[Input, Arrays]], is_shown: Callable[[Arrays], np.ndarray]
) -> Iterator[tuple[Input, Arrays]]:
    """Adds "ids" to each frame's "boxes", "scores" and "classes".

    A recorded frame waits for the next few, so that its new tracks can be confirmed. A live frame
    cannot wait, and has the id 0 for them.
    """
    tracker, waiting = ByteTracker(), collections.deque[tuple[Input, Arrays]]()
    for item, objects in frames:
        boxes, scores, classes = objects["boxes"], objects["scores"], objects["classes"]
        ids = tracker.update(boxes, scores, classes, is_shown(objects))
        waiting.append((item, objects | {"ids": ids}))
        if item.is_live or len(waiting) > _LONGEST_WAIT:
            yield waiting.popleft()
    yield from waiting


def _pairs(
    tracks: list[_Track],
    bboxes: np.ndarray,
    classes: np.ndarray,
    is_free: np.ndarray,
    min_iou: float,
) -> list[tuple[int, _Track]]:
    """Matches free boxes to tracks of their class, so that the total overlap is greatest."""
    rows = np.flatnonzero(is_free)
    if not (tracks and rows.size):
        return []
    overlaps = coco.iou(bboxes[rows], np.array([each.bbox for each in tracks]), [0] * len(tracks))
    overlaps *= np.equal.outer(classes[rows], [each.label for each in tracks])
    overlaps[overlaps < min_iou] = 0
    pairs = zip(*linear_sum_assignment(overlaps, maximize=True), strict=True)
    return [(rows[row], tracks[column]) for row, column in pairs if overlaps[row, column]]
