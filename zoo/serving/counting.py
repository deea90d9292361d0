"""Counts objects: in each image, and over a video by their tracks."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo import files
from zoo.config.tasks.detection import checked_line
from zoo.errors import UserError
from zoo.files import as_csv
from zoo.serving.results.base import Result

COUNTS, TRACK_COUNTS = "counts.csv", "track_counts.csv"
_MARGIN = 0.15  # Of a box's size. A centre that jitters on the line must not cross it each time.


class TrackCounter:
    """Counts a video's distinct tracks, and their crossings of a line, by class name.

    Args:
        line: Its ends, as x1, y1, x2, y2 in the frames' pixels.

    Attributes:
        tracks: How many objects have been seen so far.
        left_to_right, right_to_left: How often the centre of a box has crossed the line. The sides
            are those of the picture, when the line is turned to run from the top down.
    """

    def __init__(self, line: Sequence[float] | None = None) -> None:
        ends = checked_line(line)
        self._ends = None if ends is None else np.reshape(ends, (2, 2))
        self.tracks = collections.Counter[str]()
        self.left_to_right = collections.Counter[str]()
        self.right_to_left = collections.Counter[str]()
        # By id: its last place clear of the line, as shares of the line's length along and across.
        self._places: dict[int, np.ndarray | None] = {}

    def update(self, result: Result) -> None:
        """Takes the result of the next frame."""
        if "ids" not in result:
            raise UserError("This result has no track ids. Predict a video or a stream.")
        if self._ends is not None:
            _require_in_sight(self._ends, result.size)
        for row, (track, name) in enumerate(zip(result["ids"].tolist(), result.names, strict=True)):
            if track and track not in self._places:
                self._places[track] = None
                self.tracks[name] += 1
            if track and self._ends is not None:
                self._move(track, name, result["boxes"][row].reshape(2, 2), *self._ends)

    def totals(self) -> dict[str, Mapping[str, int]]:
        """Returns the counts by the name of their column in `track_counts.csv`."""
        crossings = {"left_to_right": self.left_to_right, "right_to_left": self.right_to_left}
        return {"tracks": self.tracks, **({} if self._ends is None else crossings)}

    def _move(
        self, track: int, name: str, corners: np.ndarray, start: np.ndarray, end: np.ndarray
    ) -> None:
        x, y = (end - start) / np.square(end - start).sum()
        axes = np.array([[x, y], [y, -x]])
        place = axes @ (corners.mean(axis=0) - start)
        if abs(place[1]) <= _MARGIN * np.abs(axes[1]) @ (corners[1] - corners[0]):
            return
        before, self._places[track] = self._places[track], place
        if before is not None and before[1] * place[1] < 0:
            along = before[0] + (place[0] - before[0]) * before[1] / (before[1] - place[1])
            if 0 <= along <= 1:
                (self.left_to_right if place[1] > 0 else self.right_to_left)[name] += 1


def _require_in_sight(ends: np.ndarray, size: Sequence[int]) -> None:
    """Refuses `[2, 2]` ends that lie beside a frame of (height, width), or look like fractions."""
    if (ends.max(0) < 0).any() or (ends.min(0) > size[::-1]).any() or ends.max() <= 1:
        raise UserError(
            f"The line misses the frame, which is {size[1]} pixels wide and {size[0]} high. Give "
            "its ends in those pixels."
        )


def write_counts(folder: Path, class_names: Sequence[str], rows: Iterable[Any]) -> None:
    """Writes `counts.csv`, with a line for each image or frame and a column for each class.

    Args:
        rows: Each is a file's name, a frame's number or None, and the counts by class name. They
            are read twice.
    """
    has_frames = any(frame is not None for _, frame, _ in rows)
    with files.writing_text(folder / COUNTS) as file:
        file.write(as_csv([["file", *["frame"] * has_frames, *class_names]]))
        for name, frame, counts in rows:
            cells = (counts.get(each, 0) for each in class_names)
            file.write(as_csv([[name, *[frame] * has_frames, *cells]]))


def write_track_counts(
    folder: Path, class_names: Sequence[str], videos: Sequence[tuple[str, Mapping[str, Any]]]
) -> None:
    """Writes `track_counts.csv` from each video's name and `TrackCounter.totals`."""
    lines = [
        [name, label, *(column.get(label, 0) for column in totals.values())]
        for name, totals in videos
        for label in class_names
    ]
    files.write_text(folder / TRACK_COUNTS, as_csv([["file", "class", *videos[0][1]], *lines]))
