"""Reads LabelMe's JSON files, one for each image."""

import base64
import dataclasses
import functools
import itertools
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pydantic

from zoo import limits
from zoo.data import rle
from zoo.data.objects import BACKGROUND_NAMES, Entry, Objects
from zoo.data.readers.images.decoder import HeldPicture, upright_size
from zoo.data.readers.json_files import Document, mentions, read_as
from zoo.data.readers.layout.finding import files_below
from zoo.data.readers.layout.pairing import LabelKind, PairedReader, find_split_files
from zoo.data.readers.masks.decoder import read_mask
from zoo.data.readers.objects.shapes import box_around
from zoo.data.records import Listing, Record, unreadable_objects
from zoo.errors import UserError, counted, first_few

_MIN_POINTS = {
    "polygon": 3,
    "rectangle": 2,
    "circle": 2,
    "mask": 2,
    "oriented_rectangle": 4,
    "rotation": 4,
}
_VOID = "__ignore__"
_NO_OBJECTS = (_VOID, *BACKGROUND_NAMES)
_CIRCLE = np.exp(2j * np.pi * np.arange(64) / 64)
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


class _Shape(Document):
    label: Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
    points: list[tuple[_Coordinate, _Coordinate]]
    shape_type: Annotated[_Kind, pydantic.BeforeValidator(_lower_case)] | None = None
    group_id: int | str | None = None
    mask: str | None = None

    @property
    def kind(self) -> str:
        return self.shape_type or "polygon"

    @property
    def has_area(self) -> bool:
        return len(self.points) >= _MIN_POINTS.get(self.kind, np.inf)

    @property
    def is_object(self) -> bool:
        return self.has_area and self.label not in _NO_OBJECTS

    def outline(self) -> np.ndarray:
        """Returns the shape as a polygon, `[N, 2]` as x, y."""
        points = np.array(self.points)
        if self.kind == "circle":
            ring = np.linalg.norm(points[1] - points[0]) * _CIRCLE
            return points[0] + np.stack([ring.real, ring.imag], axis=1)
        if self.kind not in ("rectangle", "mask"):
            return points
        # A mask's corners are its first and last pixels.
        (left, top), (right, bottom) = points.min(0), points.max(0) + (self.kind == "mask")
        return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


class _File(Document):
    shapes: list[_Shape]
    height: pydantic.NonNegativeInt | None = pydantic.Field(None, alias="imageHeight")
    width: pydantic.NonNegativeInt | None = pydantic.Field(None, alias="imageWidth")

    def objects(self) -> dict[str, list[_Shape]]:
        """Groups shapes of one label and group into objects, keyed by a name for messages."""
        groups: dict[object, list[tuple[int, _Shape]]] = {}
        for number, shape in enumerate(self.shapes, 1):
            if shape.is_object:
                key = number if shape.group_id is None else (shape.label, shape.group_id)
                groups.setdefault(key, []).append((number, shape))
        return {f"shape {group[0][0]}": [shape for _, shape in group] for group in groups.values()}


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
        records, left_out, marked = [], [], []
        for name, image, path in pairs:
            try:
                content = _read(path)
                size = (content.height, content.width) if content.height and content.width else None
                size = size or upright_size(image)
            except UserError as error:
                records.append(unreadable_objects(name, image, path, error))
                continue
            entries = []
            for entry, shapes in content.objects().items():
                box = box_around(shape.outline() for shape in shapes)
                label = labels.setdefault(shapes[0].label, len(labels))
                entries.append(Entry(entry, box, label))
            left_out += [f"{path} ({s.kind} {s.label})" for s in content.shapes if not s.has_area]
            marked += [f"{path} ({s.label})" for s in content.shapes if s.label == _VOID]
            read = functools.partial(_read_masks, path, size) if masks else None
            objects = Objects.of(path, entries, size, read)
            if any(shape.has_area and shape.label == _VOID for shape in content.shapes):
                objects = dataclasses.replace(
                    objects, void=functools.partial(_read_void, path, size)
                )
            records.append(Record(name, image, objects=objects))
        if marked:
            notes.append(
                f"{counted(len(marked), 'shape is', 'shapes are')} labelled {_VOID}. Detection "
                f"skips such shapes, and segmentation ignores their pixels: {first_few(marked)}."
            )
        if left_out:
            notes.append(
                f"Leaving out {counted(len(left_out), 'point or line', 'points or lines')}: "
                f"{first_few(left_out)}."
            )
        return Listing(records, dict.fromkeys(labels), notes)


def _read(path: Path) -> _File:
    return read_as(path, _File, limits.TEXT_BYTES)


def _read_masks(path: Path, size: tuple[int, int]) -> list[rle.Rle]:
    if size[0] * size[1] > limits.PIXELS:
        raise limits.too_many_pixels(path)
    content = _read(path)

    def visible(shape: _Shape, where: str) -> rle.Rle:
        """Returns a shape's mask, less the holes that later background shapes cut into it."""
        mask = _mask(shape, size, where)
        later = itertools.dropwhile(lambda other: other is not shape, content.shapes)
        holes = (other for other in later if other.has_area and other.label in BACKGROUND_NAMES)
        for hole in holes:
            mask = rle.encode(rle.decode(mask) & ~rle.decode(_mask(hole, size, where)))
        return mask

    objects = content.objects().items()
    return [
        rle.union([visible(shape, f"{path}, {name}") for shape in own]) for name, own in objects
    ]


def _read_void(path: Path, size: tuple[int, int]) -> rle.Rle:
    shapes = (shape for shape in _read(path).shapes if shape.has_area and shape.label == _VOID)
    return rle.union([_mask(shape, size, str(path)) for shape in shapes])


def _mask(shape: _Shape, size: tuple[int, int], where: str) -> rle.Rle:
    outline = shape.outline()
    if shape.kind != "mask":
        return rle.from_polygons([outline.ravel().tolist()], size)
    try:
        patch = read_mask(HeldPicture(base64.b64decode(shape.mask or ""), where))
    except ValueError as error:
        raise UserError(f"{where} has a damaged mask. Draw it again.") from error
    pixels = np.argwhere(patch) + outline[0, ::-1].astype(int)
    whole = np.zeros(size, bool)
    whole[tuple(pixels[((pixels >= 0) & (pixels < size)).all(axis=1)].T)] = True
    return rle.encode(whole)
