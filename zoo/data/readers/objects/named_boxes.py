"""Reads text files of class names and pixels: KITTI's, the Open Images toolkit's and DOTA's."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data.readers.layout.finding import subfolders
from zoo.data.readers.layout.pairing import PairedReader, match_split_files
from zoo.data.readers.objects import shapes
from zoo.data.readers.objects.shapes import Shape
from zoo.data.readers.objects.yolo import TEXT_FILES
from zoo.data.records import Listing, Record, unreadable_objects
from zoo.errors import UserError
from zoo.files import read_text

_NUMBER = r"[-+]?[\d.]+(?:e[-+]?\d+)?"
_NAME = r"(?P<name>[^\W\d][^\s:]*(?: [^\d\s:+-][^\s:]*)*)"
_NAME_FIRST = re.compile(
    rf"{_NAME}(?P<numbers>(?:\s+{_NUMBER}){{4}}|(?:\s+{_NUMBER}){{14,15}})", re.I
)
_DOTA, _DOTA_WITH_ANY_NAME = (
    re.compile(rf"(?P<numbers>(?:{_NUMBER}\s+){{8}}){name}(?:\s+(?P<difficult>\d))?", re.I)
    for name in (_NAME, r"(?P<name>\S.*?)")
)
_DOTA_HEAD = ("imagesource:", "gsd:")
_DOTA_LAYOUTS = (
    ("{split}/images/{name}", "{split}/labelTxt/{name}.txt"),
    ("images/{split}/{name}", "labelTxt/{split}/{name}.txt"),
    ("images/{name}", "labelTxt/{name}.txt"),
)
UNLABELLED_REGION = "DontCare"  # KITTI's word for a region in which nothing counts.


def has_named_boxes(path: Path, *, with_outlines: bool = False) -> bool:
    try:
        return any(shape.outlines or not with_outlines for shape in _read(path))
    except UserError:
        return False


class NamedBoxes(PairedReader):
    name = "KITTI, Open Images or DOTA text"

    @classmethod
    def recognise(cls, root: Path) -> "NamedBoxes | None":
        """Finds DOTA's layout, in which `labelTxt` lies beside `images`."""
        if not any(os.path.isdir(e / "labelTxt") for e in (root, *subfolders(root))):  # noqa: PTH112
            return None
        layouts = (match_split_files(root, *patterns, TEXT_FILES) for patterns in _DOTA_LAYOUTS)
        return next((cls(root, split_files) for split_files in layouts if split_files), None)

    def listing(self, split: str, masks: bool) -> Listing:
        pairs, notes = self.split_files[split].labelled_pairs()
        labels: dict[str, int] = {}
        records, rotated = [], 0
        for name, image, path in pairs:
            try:
                every = _read(path)
            except UserError as error:
                records.append(unreadable_objects(name, image, path, error))
                continue
            kept = [shape for shape in every if shape.label != UNLABELLED_REGION]
            rotated += sum(shape.is_rotated for shape in kept)
            record = shapes.record_of(name, image, path, kept, labels, masks)
            records.append(
                _with_regions(record, [e for e in every if e.label == UNLABELLED_REGION])
            )
        return Listing(records, dict.fromkeys(labels), notes, rotated)


def _with_regions(record: Record, regions: Sequence[Shape]) -> Record:
    if not (regions and record.objects):
        return record
    corners = [shapes.rectangle(each.box, 0) if each.box else each.outlines[0] for each in regions]
    objects = dataclasses.replace(record.objects, hidden=np.array(corners))
    return dataclasses.replace(record, objects=objects)


def _read(path: Path) -> list[Shape]:
    # Elsewhere, a line of numbers alone could be YOLO's.
    boxes, dota = [], _DOTA_WITH_ANY_NAME if "labelTxt" in path.parts[-3:] else _DOTA
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if not line or line.startswith(_DOTA_HEAD):
            continue
        try:
            if not (match := dota.fullmatch(line) or _NAME_FIRST.fullmatch(line)):
                raise ValueError
            numbers = [float(number) for number in match["numbers"].split()]
        except ValueError:
            raise UserError(
                f"{path}, line {number}: expected a class and its left, top, right and bottom, or "
                "a line of KITTI or DOTA. Correct it."
            ) from None
        entry, name = f"line {number}", match["name"]
        if len(numbers) == 8:
            corners, is_difficult = np.reshape(numbers, (4, 2)), bool(int(match["difficult"] or 0))
            boxes.append(
                Shape(entry, name, outlines=[corners], is_rotated=True, is_difficult=is_difficult)
            )
        else:
            boxes.append(Shape(entry, name, numbers if len(numbers) == 4 else numbers[3:7]))
    return boxes
