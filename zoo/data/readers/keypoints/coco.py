"""Reads COCO's keypoints, which each category names."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.objects import Objects
from zoo.data.readers.json_files import mentions
from zoo.data.readers.keypoints.subjects import box_of, require_different
from zoo.data.readers.objects.coco import CocoObjects
from zoo.data.readers.objects.coco_annotations import AnnotationParser, Parsed
from zoo.data.readers.objects.coco_json import Annotation, Category, ImageEntry
from zoo.data.readers.objects.coco_table import CocoTable
from zoo.data.skeletons import Skeleton, Subjects
from zoo.errors import UserError


class CocoSubjects(CocoObjects):
    @classmethod
    def _is_for_this_task(cls, path: Path) -> bool:
        is_other = path.name.startswith(("captions", "panoptic", "stuff", "image_info"))
        return not is_other and mentions(path, "keypoints")

    def _parser(self, masks: bool) -> AnnotationParser:
        return _KeypointParser()

    def _objects(self, table: CocoTable) -> list[Objects]:
        names, edges = table.about["names"], table.about["edges"]
        skeleton = Skeleton(tuple(names), tuple(map(tuple, edges)))
        return [Subjects.of_objects(e, e.fields["keypoints"], skeleton) for e in table.objects()]


@dataclasses.dataclass
class _KeypointParser(AnnotationParser):
    def begin(self, categories: Sequence[Category], path: Path) -> Any:
        self._own = {category.id: _skeleton(category, path) for category in categories}
        self._whole = Skeleton.union(self._own.values())
        self.shapes = {"keypoints": (len(self._whole.names), 3)}
        return {"names": self._whole.names, "edges": self._whole.edges}

    def parse(self, entry: Annotation, image: ImageEntry) -> Parsed:
        names = self._own[entry.category_id].names
        try:
            own = np.reshape(np.array(entry.keypoints or [0] * 3 * len(names), float), (-1, 3))
        except (TypeError, ValueError, OverflowError):
            raise ValueError(
                "must have x, y and a visibility for each keypoint. Correct it."
            ) from None
        if len(own) != len(names):
            raise ValueError(
                f"has {len(own)} keypoints, and its category names {len(names)}. Make them agree."
            )
        if not (np.isin(own[:, 2], (0, 1, 2)).all() and (abs(own[own[:, 2] > 0]) < 1e6).all()):
            raise ValueError("must have pixels and a visibility of 0, 1 or 2 for each keypoint.")
        fields = {
            "keypoints": self._whole.arranged(np.where(own[:, 2:] > 0, own, 0)[None], names)[0]
        }
        is_flat = not entry.bbox or 0 in entry.bbox[2:]  # As tools write it around a single point.
        if is_flat and image.size:
            return Parsed(box_of(own, image.size), fields=fields)
        return super().parse(entry, image)._replace(fields=fields)


def _skeleton(category: Category, path: Path) -> Skeleton:
    where = f"{path}, category {category.name!r}"
    try:
        names = tuple(str(name).strip() for name in category.keypoints or ())
        ends = np.array(category.skeleton or [], int).reshape(-1, 2)
        ends -= 0 not in ends  # COCO counts from 1, and some tools from 0.
        edges = tuple((names[first], names[second]) for first, second in ends.tolist())
    except (TypeError, ValueError, IndexError, OverflowError):
        raise UserError(
            f"{where} must list its keypoints' names, and a skeleton of pairs of their numbers."
        ) from None
    require_different(names, where)
    return Skeleton(names, edges)
