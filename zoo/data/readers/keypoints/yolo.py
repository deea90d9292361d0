"""Reads YOLO pose: a line for each subject, with a box and then 2 or 3 numbers a keypoint."""

import collections
import functools
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.objects import Entry, Objects
from zoo.data.readers.keypoints.subjects import require_different
from zoo.data.readers.objects import yolo_lines
from zoo.data.readers.objects.shapes import box_around
from zoo.data.readers.objects.yolo import YoloObjects
from zoo.data.skeletons import COCO_PERSON, UNLABELLED, VISIBLE, Skeleton, Subjects, numbered_names
from zoo.errors import UserError


class YoloSubjects(YoloObjects):
    def _objects(
        self,
        path: Path | None,
        size: tuple[int, int],
        classes: int,
        masks: bool,
        extras: collections.Counter[str],
    ) -> Objects:
        entries, parts = [], []
        for number, label, (box, keypoints) in yolo_lines.parsed(
            path, classes, self._parse, extras
        ):
            entries.append(Entry(f"line {number}", box_around([box * size[::-1]]), label))
            own = self._skeleton(label, len(keypoints)) if len(keypoints) else Skeleton()
            parts.append((own, keypoints * [*size[::-1], 1]))
        return Subjects.of_parts(Objects.of(path, entries, size), parts)

    def _parse(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns a line's box, `[2, 2]`, and its keypoints, `[K, 3]`, in fractions."""
        box, rest = yolo_lines.points(numbers[:4], masks=False), numbers[4:]
        count, width = self._shape or (len(rest) // 3, 3)
        if not self._shape and (len(rest) % 3 or not np.isin(rest[2::3], (0, 1, 2)).all()):
            raise ValueError(
                "without a kpt_shape, each keypoint must be x, y and a visibility of 0, 1 or 2. "
                "Add `kpt_shape: [K, 2]` to data.yaml for K pairs of x and y"
            )
        if len(rest) not in (0, count * width):
            raise ValueError(
                f"expected a class, a box and {count * width} more numbers, as kpt_shape says; got "
                f"{len(rest)} more"
            )
        rest = rest.reshape(-1, width)
        is_placed = rest[:, :2].any(axis=1) & (rest[:, :2] != -1).any(axis=1)
        stated = rest[:, 2] if width == 3 else np.full(len(rest), VISIBLE)
        if not np.isin(stated, (0, 1, 2)).all():  # These are a model's confidences.
            stated = np.where(stated < 0.5, UNLABELLED, VISIBLE)
        visibility = np.where(is_placed, stated, UNLABELLED)[:, None]
        places = np.where(visibility > 0, rest[:, :2], 0)
        yolo_lines.require_fractions(places)
        return box, np.hstack([places, visibility])

    @functools.cached_property
    def _shape(self) -> tuple[int, int] | None:
        match self._settings.get("kpt_shape"):
            case None:
                return None
            case [int(count), 2 | 3 as width] if count > 0:
                return count, width
        raise self._error("kpt_shape must be the number of keypoints, and then 2 or 3")

    @functools.cached_property
    def _skeleton(self) -> Any:
        """A function from a class and its number of keypoints to their skeleton."""
        return functools.cache(self._make_skeleton)

    def _make_skeleton(self, label: int, count: int) -> Skeleton:
        listed, flips = self._settings.get("kpt_names"), self._settings.get("flip_idx")
        if isinstance(listed, dict):  # By class, which is a number or a name.
            by_class = {str(key): names for key, names in listed.items()}
            listed = by_class.get(str(label), by_class.get(self._names()[label]))
        if not listed and flips == COCO_PERSON.flip_indices:
            return COCO_PERSON
        if listed and not (isinstance(listed, list) and len(listed) == count):
            raise self._error(f"kpt_names must list {count} names for each class")
        names = tuple(map(str, listed or numbered_names(count)))
        require_different(names, self.description and self.description.path)
        places = list(range(count))
        if not flips or flips == places:  # Some tools write that whether it is true or not.
            return Skeleton(names)
        is_order = isinstance(flips, list) and sorted(flips, key=str) == sorted(places, key=str)
        if not (is_order and [flips[each] for each in flips] == places):
            raise self._error(f"flip_idx must swap pairs among the keypoints 0 to {count - 1}")
        return Skeleton.of_indices(names, (), flips)

    def _error(self, problem: str) -> UserError:
        assert self.description is not None
        return UserError(f"In {self.description.path}, {problem}. Correct it.")
