"""Reads the labels of one COCO annotation."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from zoo.data import rle
from zoo.data.readers.objects import shapes
from zoo.data.readers.objects.coco_json import Annotation, Category, ImageEntry, mask_of

_NO_MASK = {"size": [0, 0], "counts": ""}


class Parsed(NamedTuple):
    """What is read of one annotation. `fields` are further labels, by name."""

    box: Sequence[float]
    mask: rle.Rle = _NO_MASK
    fields: Mapping[str, Any] = {}


@dataclasses.dataclass
class AnnotationParser:
    """Reads an annotation's box, and perhaps its mask. A subclass adds further labels.

    Attributes:
        shapes: The shape of one object's value in each further field. `begin` sets them.
    """

    with_masks: bool = False
    shapes: Mapping[str, tuple[int, ...]] = dataclasses.field(default_factory=dict)
    needs_segmentation: ClassVar[bool] = False

    def begin(self, categories: Sequence[Category], path: Path) -> Any:
        """Sees the file's categories, and returns any JSON that the table is to keep."""

    def parse(self, entry: Annotation, image: ImageEntry) -> Parsed:
        """Reads an annotation, or raises a `ValueError` that says what is wrong with it."""
        if not (entry.bbox or entry.segmentation):
            raise ValueError("has no bbox and no segmentation. Add one, or remove it.")
        if entry.bbox and not self.with_masks:
            return Parsed(_corners(entry.bbox, entry.rotation))
        try:
            mask = mask_of(entry.segmentation or _stand_in(entry), image.size)
        except ValueError as error:
            raise ValueError(f"has no usable segmentation: {error}.") from None
        box = _corners(entry.bbox, entry.rotation) if entry.bbox else rle.box(mask).tolist()
        return Parsed(box, mask)


def _corners(bbox: Sequence[float], rotation: float) -> Sequence[float]:
    x, y, width, height = bbox
    box = x, y, x + width, y + height
    return shapes.box_around([shapes.rectangle(box, rotation)]) if rotation else box


def _stand_in(annotation: Annotation) -> list[list[float]] | None:
    """Returns polygons for an entry that needs no mask: a crowd's box, or none for a bad box."""
    x, y, width, height = annotation.bbox or (0, 0, 0, 0)
    if not (width > 0 and height > 0):
        return [[]]
    right, bottom = x + width, y + height
    return [[x, y, right, y, right, bottom, x, bottom]] if annotation.iscrowd else None
