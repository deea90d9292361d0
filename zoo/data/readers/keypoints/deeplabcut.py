"""Reads DeepLabCut's CSV files, of one animal or of several. Lightning Pose writes them too."""

import collections
import contextlib
import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from zoo.config import yaml_files
from zoo.data.readers.exports.base import AnnotatedImage, ExportedFile, ExportFormat
from zoo.data.readers.keypoints.subjects import SUBJECT, ExportedSubjects, Subject
from zoo.data.readers.layout.finding import entries, subfolders
from zoo.data.readers.layout.pairing import SPLIT, SPLIT_WORD, WHOLE
from zoo.data.readers.layout.patterns import plain_name
from zoo.data.readers.tables import Row, first_rows, has_image_suffix, read_rows
from zoo.data.records import Listing
from zoo.data.skeletons import UNLABELLED, VISIBLE, Pair, Skeleton
from zoo.errors import UserError, counted, first_few

_FRAMES = "labeled-data"
_LABELS = "CollectedData"
_LANDMARKS = "single"  # This individual holds the scene's own points, such as a cage's corners.
_HEADINGS = "scorer", "individuals", "bodyparts", "coords"
_COORDS = "x", "y", "likelihood", "visible"
_MIN_LIKELIHOOD = 0.5

_Columns = dict[str, dict[str, dict[str, int]]]
"""The place of each column, by individual, body part and coordinate."""


class DeepLabCutSubjects(ExportedSubjects):
    @classmethod
    def in_project(cls, root: Path) -> "DeepLabCutSubjects | None":
        """Finds the files in a project, in each split's project, or in `labeled-data` itself."""
        projects = [root, *(e for e in subfolders(root) if re.fullmatch(SPLIT, e.name, re.I))]
        frames = [each if each.name == _FRAMES else each / _FRAMES for each in projects]
        folders = [*projects, *frames, *(video for each in frames for video in subfolders(each))]
        paths = [path for folder in dict.fromkeys(folders) for path in entries(folder)]
        files = list(filter(_fits, paths))
        for path in paths:
            is_labels = path.name.startswith(_LABELS) and path.suffix == ".h5"
            if is_labels and not any(each.parent in path.parents for each in files):
                raise UserError(
                    f"Zoo reads DeepLabCut's CSV files, and {path} has none beside it. Save those "
                    "labels again in DeepLabCut, which writes both."
                )
        return cls(root, _FORMAT, files) if files else None

    def _image_of(self, item: AnnotatedImage, path: Path, split: str) -> Path | None:
        """Takes no frame of another video, although each numbers its frames alike."""
        image = super()._image_of(item, path, split)
        video = PurePosixPath(plain_name(item.file_name)).parent.name
        is_own = image and (
            image.parent == path.parent or video in ("", plain_name(image.parent.name))
        )
        return image if is_own else None

    def listing(self, split: str, masks: bool) -> Listing:
        """States each frame's split, so that none is taken from its video's name."""
        listing = super().listing(split, masks)
        own = "train" if split == WHOLE else split
        records = [dataclasses.replace(record, split=own) for record in listing.records]
        return dataclasses.replace(listing, records=records)

    def _split_words(self, path: Path) -> list[str]:
        """Leaves out the names of videos and of people, which may be `test1` or `Val`."""
        folders = itertools.takewhile(_FRAMES.__ne__, path.parts[len(self.root.parts) : -1])
        above = [] if self.root.name == _FRAMES else list(folders)
        scorers = next((e for _, e in first_rows(path) if e[0].lower() == "scorer"), [])
        is_scorer = path.stem.removeprefix(f"{_LABELS}_") in scorers
        whole = [name for name in above if re.fullmatch(SPLIT, name, re.I)]
        return whole + ([] if is_scorer else SPLIT_WORD.findall(path.stem))


def _fits(path: Path) -> bool:
    """Leaves out DeepLabCut's own predictions, for frames to refine and for videos."""
    if path.suffix.lower() != ".csv" or path.name.startswith("machinelabels") or not path.is_file():
        return False
    if path.name.startswith(_LABELS):  # If it is damaged, reading it says how.
        return True
    rows = first_rows(path)
    return _has_header(rows) and any(has_image_suffix(e) for _, cells in rows for e in cells[:3])


def _has_header(rows: Sequence[Row]) -> bool:
    return {"bodyparts", "coords"} <= {cells[0].lower() for _, cells in rows}


def _read(path: Path) -> ExportedFile:
    rows = read_rows(path)
    if not _has_header(rows):
        raise UserError(
            f"{path} needs DeepLabCut's header: rows that begin with `bodyparts` and `coords`, "
            "above a column of image paths. Export it again."
        )
    start = 1 + next(n for n, (_, cells) in enumerate(rows) if cells[0].lower() == "coords")
    columns, width = _columns(path, rows[:start]), len(rows[start - 1][1])
    first = min(place for own in columns.values() for e in own.values() for place in e.values())
    edges = _edges(path)
    skeletons = {
        individual: Skeleton(tuple(parts), tuple(e for e in edges if {*e} <= parts.keys()))
        for individual, parts in columns.items()
    }
    images, lines, unlabelled = [], dict[str, int](), []
    for line, cells in rows[start:]:
        name, where = "/".join(filter(None, cells[:first])), f"{path}, line {line}"
        if any(cells[width:]) or not has_image_suffix(name):
            raise UserError(
                f"{where}: expected an image's path, and then a number or an empty cell for each "
                "column. Correct it."
            )
        if lines.setdefault(name, line) != line:
            raise UserError(f"{where} labels {name}, as line {lines[name]} does. Keep one.")
        if subjects := list(_subjects(cells + [""] * width, columns, skeletons, where, line)):
            images.append(AnnotatedImage(name, subjects))
        else:
            unlabelled.append(name)
    note = (
        f"Leaving out {counted(len(unlabelled), 'frame')} of {path} with no keypoint: "
        f"{first_few(unlabelled)}."
    )
    return ExportedFile(images, notes=[note] * bool(unlabelled))


def _columns(path: Path, header: Sequence[Row]) -> _Columns:
    by_name = {cells[0].lower(): cells for _, cells in header if cells[0].lower() in _HEADINGS}
    columns: _Columns = collections.defaultdict(lambda: collections.defaultdict(dict))
    individual = part = ""
    for place, coordinate in enumerate(by_name["coords"]):
        if not (place and coordinate):
            continue
        # A spreadsheet that merges equal cells keeps the first of them alone.
        individual = "".join(by_name.get("individuals", [])[place : place + 1]) or individual
        part = "".join(by_name.get("bodyparts", [])[place : place + 1]) or part
        own = columns[individual][part]
        if coordinate.lower() not in _COORDS or own.setdefault(coordinate.lower(), place) != place:
            raise UserError(
                f"{path}, column {place + 1} has {coordinate!r} of {part!r}. Each body part needs "
                "a name of its own, one x and one y."
            )
    if not columns:
        raise UserError(f"{path} has no columns of x and y. Export it again.")
    for parts in columns.values():
        for part in (
            name for name, own in parts.items() if not (name and {"x", "y"} <= own.keys())
        ):
            raise UserError(f"{path} needs a name, an x and a y for the body part {part!r}.")
    return columns


def _subjects(
    cells: list[str], columns: _Columns, skeletons: dict[str, Skeleton], where: str, line: int
) -> Iterator[Subject]:
    for individual, parts in columns.items():
        keypoints = np.zeros((len(parts), 3))
        for row, (part, places) in enumerate(parts.items()):
            own = {key: _number(cells[place], f"{where}, {part}") for key, place in places.items()}
            if math.isnan(own["x"]) != math.isnan(own["y"]):
                raise UserError(f"{where} has only one of x and y for {part}. Give both or none.")
            if not (math.isnan(own["x"]) or own.get("likelihood", 1) < _MIN_LIKELIHOOD):
                # Lightning Pose marks a hidden keypoint by 1, and teaches no place for it.
                is_seen = own.get("visible", VISIBLE) not in (0, 1)
                keypoints[row] = own["x"], own["y"], VISIBLE if is_seen else UNLABELLED
        if keypoints[:, 2].any():
            label = "landmarks" if individual == _LANDMARKS and len(columns) > 1 else SUBJECT
            entry = f"line {line} {individual}".strip()
            yield Subject(entry, label, keypoints=keypoints, skeleton=skeletons[individual])


def _number(cell: str, where: str) -> float:
    """Returns NaN for an empty cell. A comma within a cell is a decimal point."""
    with contextlib.suppress(ValueError):
        if not abs(number := float(cell.replace(",", ".") or "nan")) > 1e6:
            return number
    raise UserError(f"{where}: {cell!r} is no position in pixels. Correct it, or empty the cell.")


def _edges(path: Path) -> list[Pair]:
    """Returns the skeleton in the project's `config.yaml`, if there is one."""
    for config in (folder / "config.yaml" for folder in path.parents[:3]):
        if config.is_file() and isinstance(content := yaml_files.read(config), dict):
            listed = content.get("skeleton")
            pairs = listed if isinstance(listed, list) else []
            return [(str(e[0]), str(e[1])) for e in pairs if isinstance(e, list) and len(e) == 2]
    return []


_FORMAT = ExportFormat("DeepLabCut", ".csv", _fits, _read)
