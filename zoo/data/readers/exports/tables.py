"""Reads CSV files with a row for each object: a box, or Kaggle's run-length encoding."""

import collections
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from zoo.data import rle
from zoo.data.readers.exports.base import AnnotatedImage, ExportedFile, ExportFormat
from zoo.data.readers.objects.shapes import Shape, Size
from zoo.data.readers.tables import INDEX_HEADING, first_rows, has_image_suffix, read_rows
from zoo.errors import UserError, first_few

_HEADINGS = {
    "image": "(image|img|file)(id|name|path|file|filename)?|path|frame|id",
    "split": "split|set|subset|datasplit|dataset|partition",
    "image_class": "imageidclassid|imagelabel",
    "class": "(class|label|category|object)(name)?|classes|labels|.*tag|species|type|name",
    "class_id": "(class|label|category)id",
    "xmin": "xmin|x1|left|xtl|minx",
    "ymin": "ymin|y1|top|ytl|miny",
    "xmax": "xmax|x2|right|xbr|maxx",
    "ymax": "ymax|y2|bottom|ybr|maxy",
    "cx": "[xc]{2}|xcent(er|re)|cent(er|re)x",
    "cy": "[yc]{2}|ycent(er|re)|cent(er|re)y",
    "x": "(bbox)?x",
    "y": "(bbox)?y",
    "w": "w|bboxw|bboxwidth",
    "h": "h|bboxh|bboxheight",
    "width": "width",
    "height": "height",
    "bbox": "bbox",
    "runs": "encodedpixels|rle|rlemask",
}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_LINES_BEFORE_THE_HEADING = 10
_MAX_CLASSES = 1000

Row = dict[str, str]


def _keys(heading: list[str], first_row: Sequence[str] = ()) -> list[str]:
    """Maps column headings to our names. The earlier spelling wins, and others get a `?`."""
    words = [re.sub(r"[\W_]", "", cell).lower() for cell in heading]
    keys = [f"?{cell}" for cell in heading]
    for key, spellings in _HEADINGS.items():
        alternatives = re.split(r"\|(?![^(]*\))", spellings)
        fitting = (
            n for option in alternatives for n, w in enumerate(words) if re.fullmatch(option, w)
        )
        if (column := next(fitting, None)) is not None:
            keys[column] = key
    # File names are surer than an id, which may only number the rows.
    files = [
        column
        for column, (word, cell) in enumerate(zip(words, first_row, strict=False))
        if has_image_suffix(cell) and "mask" not in word
    ]
    if files and not any(keys[column] == "image" for column in files):
        keys = ["?" if key == "image" else key for key in keys]
        keys[files[0]] = "image"
    return keys


def _box_columns(keys: list[str]) -> tuple[str, ...]:
    sides = ("w", "h") if "w" in keys else ("width", "height")
    choices = (
        _CORNERS,
        ("bbox",),
        ("xmin", "ymin", *sides),
        ("cx", "cy", *sides),
        ("x", "y", *sides),
    )
    return next((columns for columns in choices if set(columns) <= set(keys)), ())


def _heading(table: Sequence[list[str]]) -> tuple[int, list[str]] | None:
    """Returns the place and the keys of the heading, which may follow a title."""
    pairs = itertools.pairwise(table[: _LINES_BEFORE_THE_HEADING + 1])
    for place, (cells, first_row) in enumerate(pairs):
        keys = _keys(cells, first_row)
        if {"image", "image_class"} & set(keys) and ("runs" in keys or _box_columns(keys)):
            return place, keys
    return None


def _rows(path: Path) -> list[tuple[int, Row]]:
    """Returns the numbered rows after the heading."""
    table = read_rows(path)
    if not (heading := _heading([cells for _, cells in table])):
        raise UserError(f"{path} has no heading that fits its rows. Use one kind of separator.")
    place, keys = heading
    rows = []
    for number, cells in table[place + 1 :]:
        if any(cells[len(keys) :]) or cells == table[place][1]:
            raise UserError(f"{path}, line {number} does not fit the heading. Correct it.")
        rows.append((number, dict.fromkeys(keys, "") | dict(zip(keys, cells, strict=False))))
    return rows


def _has(path: Path, runs: bool) -> bool:
    """Goes by the heading alone, so that a file with a fault further down is not passed over."""
    rows = [] if "submission" in path.name.lower() else first_rows(path)
    heading = _heading([cells for _, cells in rows])
    return heading is not None and ("runs" in heading[1]) == runs


def _label(row: Row, unnamed: str) -> str:
    text = row.get("class") or row.get("class_id", "")
    if "class" not in row and "class_id" not in row:
        return unnamed
    return f"class_{int(match[1])}" if (match := re.fullmatch(r"(\d+)(\.0*)?", text)) else text


def _read(
    path: Path,
    rows: list[tuple[int, Row]],
    shape_of: Callable[[str, Row], Shape | None],
    note: str | None,
) -> ExportedFile:
    """Groups the rows' shapes by image. Classes that are numbers keep their order."""
    by_image: dict[tuple[str, str | None], list[Shape]] = collections.defaultdict(list)
    for number, row in rows:
        if "image_class" in row:
            row["image"], _, row["class"] = row["image_class"].rpartition("_")
        try:
            shape = shape_of(f"line {number}", row)
        except ValueError:
            raise UserError(f"{path}, line {number}: a box is four numbers. Correct it.") from None
        by_image[row["image"], row.get("split")] += [shape] if shape else []
    notes = [f"{note.format(path)} Check data_samples.jpg."] if note else []
    keys = rows[0][1].keys()
    others = [key[1:] for key in keys if key[0] == "?" and not INDEX_HEADING.fullmatch(key[1:])]
    if others and not {"class", "class_id"} & keys:
        notes.append(
            f"{path} has no column called class, so all its objects get one class. If "
            f"{first_few(others)} holds the classes, rename that column to class."
        )
    matches = [re.fullmatch(r"class_(\d+)", s.label) for group in by_image.values() for s in group]
    ids = {int(match[1]) for match in matches if match}
    is_numbered = ids and all(matches) and max(ids) < _MAX_CLASSES
    numbers = range(min(1, *ids), max(ids) + 1) if is_numbered else ()
    images = [AnnotatedImage(name, group, split=split) for (name, split), group in by_image.items()]
    return ExportedFile(images, [f"class_{number}" for number in numbers], notes)


def _read_boxes(path: Path) -> ExportedFile:
    rows = _rows(path)
    columns = _box_columns(list(rows[0][1]))
    _refuse_thousands(path, [(number, row[column]) for number, row in rows for column in columns])

    def shape(entry: str, row: Row) -> Shape | None:
        cells = [row[column].replace(",", ".") for column in columns]
        cells = re.findall(r"[^][(),;\s]+", row["bbox"]) if columns == ("bbox",) else cells
        if not any(cells):  # An image without objects.
            return None
        box = np.array(cells, float).reshape(4)
        box[:2] -= box[2:] / 2 if "cx" in columns else 0
        box[2:] += 0 if columns == _CORNERS else box[:2]
        return Shape(entry, _label(row, "object"), box.tolist())

    note = "The boxes in {} are read as left, top, width and height."
    return _read(path, rows, shape, note if columns[0] in ("x", "bbox") else None)


def _refuse_thousands(path: Path, cells: list[tuple[int, str]]) -> None:
    """Refuses numbers such as 1,024, unless another cell shows that the mark is a decimal one."""
    marked = [(number, cell) for number, cell in cells if re.fullmatch(r"-?\d*[.,]\d+", cell)]
    if marked and all(re.fullmatch(r"[1-9][.,]\d{3}", cell) for _, cell in marked):
        number, cell = marked[0]
        raise UserError(
            f"{path}, line {number}: {cell} may have a thousands separator. If so, save the "
            f"numbers without one. If it is a decimal, write {cell}0."
        )


def _read_runs(path: Path) -> ExportedFile:
    def shape(entry: str, row: Row) -> Shape | None:
        if row["runs"].lower() in ("", "-1", "nan"):
            return None
        return Shape(entry, _label(row, "class_1"), mask=functools.partial(_mask, row["runs"]))

    return _read(path, _rows(path), shape, "The runs in {} are read down the columns, from 1.")


def _mask(text: str, size: Size) -> rle.Rle:
    """Decodes pairs of a first pixel and a length."""
    numbers, total = [int(number) for number in text.split()], size[0] * size[1]
    if len(numbers) % 2:
        raise ValueError("its last run has no length")
    pairs = zip(numbers[::2], numbers[1::2], strict=True)
    edges = [edge for start, length in pairs for edge in (start - 1, start - 1 + length)]
    runs = [end - start for start, end in itertools.pairwise([0, *edges, total])]
    if min(runs) < 0:
        raise ValueError(f"its runs do not follow one another within {size[1]}x{size[0]} pixels")
    return rle.from_runs(runs, size)


BOXES = ExportFormat(
    "CSV boxes", ".csv", lambda path: _has(path, False), _read_boxes, has_masks=False
)
RUNS = ExportFormat("run-length CSV", ".csv", lambda path: _has(path, True), _read_runs)
