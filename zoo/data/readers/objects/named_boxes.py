"""Reads text files of class names and pixels: KITTI's, the Open Images toolkit's and DOTA's."""

import re
from pathlib import Path

import numpy as np

from zoo.data.readers.layout.pairing import PairedReader
from zoo.data.readers.objects import shapes
from zoo.data.readers.objects.shapes import Shape
from zoo.data.records import Listing, unreadable_objects
from zoo.errors import UserError, counted
from zoo.files import read_text

_NUMBER = r"[-+]?[\d.]+(?:e[-+]?\d+)?"
_NAME = r"(?P<name>[^\W\d][^\s:]*(?: [^\d\s:+-][^\s:]*)*)"
_NAME_FIRST = re.compile(
    rf"{_NAME}(?P<numbers>(?:\s+{_NUMBER}){{4}}|(?:\s+{_NUMBER}){{14,15}})", re.I
)
_DOTA = re.compile(rf"(?P<numbers>(?:{_NUMBER}\s+){{8}}){_NAME}(?:\s+\d)?", re.I)
_DOTA_HEAD = ("imagesource:", "gsd:")
_UNLABELLED = "DontCare"  # KITTI's regions in which nothing counts.


def has_named_boxes(path: Path, *, with_outlines: bool = False) -> bool:
    try:
        return any(shape.outlines or not with_outlines for shape in _read(path))
    except UserError:
        return False


class NamedBoxes(PairedReader):
    name = "KITTI, Open Images or DOTA text"

    def listing(self, split: str, masks: bool) -> Listing:
        pairs, notes = self.split_files[split].labelled_pairs()
        labels: dict[str, int] = {}
        records, rotated, skipped = [], 0, 0
        for name, image, path in pairs:
            try:
                every = _read(path)
            except UserError as error:
                records.append(unreadable_objects(name, image, path, error))
                continue
            kept = [shape for shape in every if shape.label != _UNLABELLED]
            rotated += sum(shape.is_rotated for shape in kept)
            skipped += len(every) - len(kept)
            records.append(shapes.record_of(name, image, path, kept, labels, masks))
        notes += shapes.rotation_notes(rotated, pairs[0][2].parent)
        notes += [f"Leaving out {counted(skipped, 'region')} called {_UNLABELLED}."] * bool(skipped)
        return Listing(records, dict.fromkeys(labels), notes)


def _read(path: Path) -> list[Shape]:
    boxes = []
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if not line or line.startswith(_DOTA_HEAD):
            continue
        try:
            if not (match := _DOTA.fullmatch(line) or _NAME_FIRST.fullmatch(line)):
                raise ValueError
            numbers = [float(number) for number in match["numbers"].split()]
        except ValueError:
            raise UserError(
                f"{path}, line {number}: expected a class and its left, top, right and bottom, or "
                "a line of KITTI or DOTA. Correct it."
            ) from None
        entry, name = f"line {number}", match["name"]
        if len(numbers) == 8:
            boxes.append(
                Shape(entry, name, outlines=[np.reshape(numbers, (4, 2))], is_rotated=True)
            )
        else:
            boxes.append(Shape(entry, name, numbers if len(numbers) == 4 else numbers[3:7]))
    return boxes
