"""Makes records from named keypoints, with or without boxes, as labelling tools store them."""

import collections
import dataclasses
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.data.readers.exports.base import AnnotatedImage, ExportedObjects
from zoo.data.readers.images.decoder import upright_size
from zoo.data.readers.objects import shapes
from zoo.data.readers.objects.shapes import Shape, Size
from zoo.data.records import Record, unreadable_objects
from zoo.data.skeletons import Skeleton, Subjects
from zoo.errors import UserError

SUBJECT = "subject"
"""The class of keypoints whose format names none."""
_MARGIN, _MIN_SIDE = 0.1, 0.05  # Of the keypoints' extent, and of the image.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Subject(Shape):
    """A subject with its `keypoints`, `[K, 3]`. Without a `box`, it gets one around them."""

    keypoints: np.ndarray
    skeleton: Skeleton


class Keypoint(NamedTuple):
    """A keypoint that was drawn by itself. A `group` may tie it to its subject."""

    name: str
    x: float
    y: float
    visibility: int
    group: Hashable | None


def box_of(keypoints: np.ndarray, size: Size) -> list[float]:
    """Returns a box around the labelled ones of `[K, 3]`, in an image of `size`.

    A subject reaches past its keypoints, so there is a margin. Without any, the box is empty.
    """
    if not len(points := keypoints[keypoints[:, 2] > 0, :2]):
        return [0.0] * 4
    first, last = points.min(axis=0), points.max(axis=0)
    sides = np.maximum(last - first + 2 * _MARGIN * max(last - first), _MIN_SIDE * max(size))
    corners = (first + last + np.outer([-1, 1], sides)) / 2
    return corners.clip(0, size[::-1]).ravel().tolist()


def grouped(boxes: Sequence[Shape], keypoints: Sequence[Keypoint], where: str) -> list[Subject]:
    """Gives each keypoint to the box of its group, or else to the one box that holds it.

    Where there are no boxes, each group is a subject. `where` begins any message.
    """
    corners = [each.box or shapes.box_around(each.outlines) for each in boxes]
    by_group = {box.group: index for index, box in enumerate(boxes) if box.group is not None}
    owned: dict[Hashable, dict[str, Keypoint]] = {index: {} for index in range(len(boxes))}
    for point in keypoints:
        holders = [
            index
            for index, (left, top, right, bottom) in enumerate(corners)
            if len(boxes) == 1 or (left <= point.x <= right and top <= point.y <= bottom)
        ]
        owner: Hashable = ("group", point.group)
        if point.group in by_group:
            owner = by_group[point.group]
        elif point.group is None and boxes:
            owner = holders[0] if len(holders) == 1 else None
        if owner is None or owned.setdefault(owner, {}).setdefault(point.name, point) is not point:
            raise UserError(
                f"{where}: it is not clear which subject the keypoint {point.name!r} at "
                f"{point.x:.0f}, {point.y:.0f} belongs to. Put each subject's box and keypoints "
                "into a group of their own."
            )
    return [
        Subject(
            boxes[key].entry if isinstance(key, int) else f"subject {number}",
            boxes[key].label if isinstance(key, int) else SUBJECT,
            corners[key] if isinstance(key, int) else None,
            keypoints=np.reshape([point[1:4] for point in points.values()], (-1, 3)),
            skeleton=Skeleton(tuple(points)),
        )
        for number, (key, points) in enumerate(owned.items(), 1)
    ]


def record_of(
    name: str,
    image: Path,
    source: object,
    subjects: Sequence[Subject],
    labels: dict[str, int],
    stated_size: Size | None = None,
) -> Record:
    """Makes the record of one image, and adds new class names to `labels`."""
    try:
        size = stated_size or upright_size(image)
    except UserError as error:
        return unreadable_objects(name, image, source, error)
    boxes = [Shape(e.entry, e.label, e.box or box_of(e.keypoints, size)) for e in subjects]
    record = shapes.record_of(name, image, source, boxes, labels, False, size)
    if record.errors or record.objects is None:
        return record
    skeleton = Skeleton.union(each.skeleton for each in subjects)
    rows = [skeleton.arranged(each.keypoints[None], each.skeleton.names) for each in subjects]
    keypoints = np.reshape(rows, (len(subjects), len(skeleton.names), 3))
    return dataclasses.replace(
        record, objects=Subjects.of_objects(record.objects, keypoints, skeleton)
    )


class ExportedSubjects(ExportedObjects):
    """Reads the exports whose shapes are all `Subject`s."""

    def _record(
        self,
        name: str,
        image: Path,
        path: Path,
        item: AnnotatedImage,
        labels: dict[str, int],
        masks: bool,
    ) -> Record:
        subjects = [each for each in item.shapes if isinstance(each, Subject)]
        return record_of(name, image, path, subjects, labels, item.size)


def require_different(names: Sequence[str], where: object) -> None:
    """Refuses a list of keypoints in which a name is blank or occurs twice."""
    repeated = [name for name, count in collections.Counter(names).items() if count > 1 or not name]
    if repeated:
        raise UserError(f"{where} has the keypoint {repeated[0]!r}. Give each a name of its own.")
