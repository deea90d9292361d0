"""Reads LabelMe's JSON files, one for each image."""

import base64
import functools
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from zoo import limits
from zoo.data import rle
from zoo.data.readers.images.decoder import HeldPicture
from zoo.data.readers.json_files import Document, mentions, read_as
from zoo.data.readers.layout.finding import files_below
from zoo.data.readers.layout.pairing import LabelKind, PairedReader, find_split_files
from zoo.data.readers.masks.decoder import read_mask
from zoo.data.readers.objects import shapes
from zoo.data.readers.objects.shapes import Shape, Size
from zoo.data.records import Listing, Record, unreadable_objects
from zoo.errors import UserError, counted, first_few

_ROTATED = "oriented_rectangle", "rotation"
_MIN_POINTS = {"polygon": 3, "rectangle": 2, "circle": 2, "mask": 2, **dict.fromkeys(_ROTATED, 4)}
_Coordinate = Annotated[float, pydantic.Field(gt=-1e6, lt=1e6)]
_Kind = Literal[
    "polygon",
    "rectangle",
    "oriented_rectangle",
    "rotation",
    "circle",
    "mask",
    "point",
    "points",
    "line",
    "linestrip",
]


def _lower_case(value: object) -> str:
    return str(value).strip().lower()


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


JSON_FILES = LabelKind(_is_json, _is_json)


def is_labelme(path: Path) -> bool:
    return mentions(path, "shapes")


class LabelMeShape(Document):
    label: Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
    points: list[tuple[_Coordinate, _Coordinate]]
    shape_type: Annotated[_Kind, pydantic.BeforeValidator(_lower_case)] | None = None
    group_id: int | str | None = None
    mask: str | None = None
    flags: Any = None

    @property
    def kind(self) -> str:
        return self.shape_type or "polygon"

    @property
    def has_area(self) -> bool:
        return len(self.points) >= _MIN_POINTS.get(self.kind, np.inf)

    def as_shape(self, entry: str) -> Shape:
        shape = functools.partial(Shape, entry, self.label, group=self.group_id, layer=0)
        points = np.array(self.points)
        if self.kind == "mask":  # Its corners are its first and last pixels.
            box = [*points.min(0), *points.max(0) + 1]
            return shape(box, mask=functools.partial(_mask, self.mask or "", box))
        if self.kind == "rectangle":
            points = shapes.rectangle(shapes.box_around([points]), 0)
        elif self.kind == "circle":
            radius = float(np.linalg.norm(points[1] - points[0]))
            points = shapes.ellipse(points[0], [radius, radius], 0)
        return shape(outlines=[points])


class LabelMeFile(Document):
    shapes: list[LabelMeShape]
    height: pydantic.NonNegativeInt | None = pydantic.Field(None, alias="imageHeight")
    width: pydantic.NonNegativeInt | None = pydantic.Field(None, alias="imageWidth")

    @property
    def size(self) -> Size | None:
        return (self.height, self.width) if self.height and self.width else None

    @functools.cached_property
    def drawn(self) -> list[Shape]:
        """The shapes that have an area."""
        numbered = enumerate(self.shapes, 1)
        return [shape.as_shape(f"shape {number}") for number, shape in numbered if shape.has_area]


class LabelMeObjects(PairedReader):
    name = "LabelMe"

    @classmethod
    def recognise(cls, root: Path) -> "LabelMeObjects | None":
        split_files = find_split_files(root, JSON_FILES)
        paths = (path for files in split_files.values() for path in files_below(files.labels))
        return cls(root, split_files) if any(map(is_labelme, filter(_is_json, paths))) else None

    def listing(self, split: str, masks: bool) -> Listing:
        pairs, notes = self.split_files[split].labelled_pairs()
        labels: dict[str, int] = {}
        records, left_out, others, rotated = [], [], [], 0
        for name, image, path in pairs:
            try:
                content = read_as(path, LabelMeFile, limits.TEXT_BYTES)
                records.append(self._record(name, image, path, content, labels, masks))
            except UserError as error:
                records.append(unreadable_objects(name, image, path, error))
                continue
            left_out += [
                f"{path} ({s.kind} {s.label})" for s in content.shapes if not self._is_read(s)
            ]
            others += [(str(path), shape) for shape in content.drawn if not shape.is_object]
            rotated += sum(shape.kind in _ROTATED for shape in content.shapes)
        notes += shapes.non_object_notes(others)
        if left_out:
            notes.append(
                f"Leaving out {counted(len(left_out), 'point or line', 'points or lines')}: "
                f"{first_few(left_out)}. `zoo keypoints` learns single points."
            )
        return Listing(records, dict.fromkeys(labels), notes, rotated)

    def _is_read(self, shape: LabelMeShape) -> bool:
        return shape.has_area

    def _record(
        self,
        name: str,
        image: Path,
        path: Path,
        content: LabelMeFile,
        labels: dict[str, int],
        masks: bool,
    ) -> Record:
        return shapes.record_of(name, image, path, content.drawn, labels, masks, content.size)


def _mask(code: str, box: list[float], size: Size) -> rle.Rle:
    """Decodes a picture in base64 that fills `box`, which may reach over the image's edge."""
    patch = read_mask(HeldPicture(base64.b64decode(code), "its picture")) > 0
    left, top = int(box[0]), int(box[1])
    rows = slice(max(-top, 0), max(size[0] - top, 0))
    columns = slice(max(-left, 0), max(size[1] - left, 0))
    return rle.place(patch[rows, columns], max(top, 0), max(left, 0), size)
