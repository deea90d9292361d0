"""Makes records from named keypoints, with or without boxes, as labelling tools store them."""

import collections
import dataclasses
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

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


def holder(boxes: Sequence[Shape], group: Hashable | None, points: ArrayLike) -> Shape | None:
    """Returns the box of `group`, or else the one free box that holds all of `points`, `[N, 2]`."""
    if group is not None:
        own = [box for box in boxes if box.group == group]
        if len(own) == 1:
            return own[0]
        boxes = own or [box for box in boxes if box.group is None]
    holders = [
        box
        for box, corners in zip(boxes, map(_corners, boxes), strict=True)
        if np.all(np.less_equal(corners[:2], points) & np.less_equal(points, corners[2:]))
    ]
    return holders[0] if len(holders) == 1 else None


def _corners(shape: Shape) -> Sequence[float]:
    return shape.box or shapes.box_around(shape.outlines)


def grouped(boxes: Sequence[Shape], keypoints: Sequence[Keypoint], where: str) -> list[Subject]:
    """Gives each keypoint to the box of its group, or else to the one box that holds it.

    A group without a box is a subject by itself. `where` begins any message.
    """
    places = {id(box): place for place, box in enumerate(boxes)}
    owned: dict[Hashable, dict[str, Keypoint]] = {place: {} for place in places.values()}
    for point in keypoints:
        is_loose = point.group is None
        fellows = [point] if is_loose else [e for e in keypoints if e.group == point.group]
        box = holder(boxes, point.group, [(each.x, each.y) for each in fellows])
        box = boxes[0] if is_loose and len(boxes) == 1 else box
        needs_box = any(is_loose or each.group == point.group for each in boxes)
        owner = places[id(box)] if box else ("group", point.group)
        is_repeated = owned.setdefault(owner, {}).setdefault(point.name, point) is not point
        if is_repeated or (needs_box and not box):
            raise UserError(
                f"{where}: it is not clear which subject the keypoint {point.name!r} at "
                f"{point.x:.0f}, {point.y:.0f} belongs to. Put each subject's box and keypoints "
                "into a group of their own."
            )
    return [
        Subject(
            boxes[key].entry if isinstance(key, int) else f"subject {number}",
            boxes[key].label if isinstance(key, int) else SUBJECT,
            _corners(boxes[key]) if isinstance(key, int) else None,
            keypoints=np.reshape([point[1:4] for point in points.values()], (-1, 3)),
            skeleton=Skeleton(tuple(points), has_order=False),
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
    parts = [(each.skeleton, each.keypoints) for each in subjects]
    return dataclasses.replace(record, objects=Subjects.of_parts(record.objects, parts))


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
