"""Reads the files in which labelling tools list their classes, some with colours."""

import dataclasses
import itertools
import re
from collections.abc import Iterable
from pathlib import Path

from zoo.data.objects import BACKGROUND_NAMES
from zoo.data.readers.layout.finding import file_names
from zoo.data.readers.tables import read_rows
from zoo.errors import UserError, first_few
from zoo.files import read_text

CLASS_NAMES_FILE = "class_names.txt"
CLASS_FILES = (
    *(CLASS_NAMES_FILE, "classes.txt", "obj.names", "classes.names", "_darknet.labels"),
    *("labels.txt", "labelmap.txt", "class_dict.csv", "_classes.csv", "label_colors.txt"),
    "label_names.txt",
)
_COLUMNS = {"red": "r", "green": "g", "blue": "b", "pixel value": "id", "index": "id"}
_COLUMNS |= dict.fromkeys(["class", "class_name", "class_names", "label"], "name")
_WHOLE_NUMBER = re.compile(r"([0-9]{1,3})(?:[.,]0*)?")
_COLOR_AND_NAME = re.compile(r"(\d{1,3})[\s,]+(\d{1,3})[\s,]+(\d{1,3})[\s,]+(\S.*)")
Color = tuple[int, int, int]


@dataclasses.dataclass(frozen=True)
class ClassList:
    """Holds class names, and perhaps colours, in the order of their ids."""

    names: list[str]
    colors: list[Color] | None = None
    notes: tuple[str, ...] = ()

    @property
    def without_background(self) -> list[str]:
        return [name for name in self.names if name.lower() not in BACKGROUND_NAMES]


def find_class_list(folders: Iterable[Path]) -> ClassList | None:
    """Reads the first of `CLASS_FILES` in each folder. All folders must agree."""
    lists: dict[Path, ClassList] = {}
    for folder in folders:
        names = {name.lower(): name for name in file_names(folder)}
        for path in (folder / names[name] for name in CLASS_FILES if name in names):
            if (listed := _read(path)).names:
                lists[path] = listed
                break
    if len({tuple(listed.names) for listed in lists.values()}) > 1:
        raise UserError(
            f"{first_few(map(str, lists))} list different classes, so one id would have several "
            "meanings. Export the labels together, with one list."
        )
    return next(iter(lists.values()), None)


def _read(path: Path) -> ClassList:
    lines = [line.strip() for line in read_text(path).split("\n")]
    gaps = {len(gap) for gap in re.findall("\n+", "\n".join(lines).strip())}
    lines = [line for line in lines if line not in ("", "__ignore__")]
    if path.suffix.lower() == ".csv":
        return _from_table(path) if lines else ClassList([])
    if lines and all(colored := [_COLOR_AND_NAME.fullmatch(line) for line in lines]):  # CamVid's.
        matches = [match for match in colored if match]
        colors = [_color(path, match[4], list(match.groups()[:3])) for match in matches]
        return ClassList([match[4] for match in matches], colors)
    if path.name.lower() != "labelmap.txt":
        note = (
            f"{path} has a blank line between names, which is not counted as a class. If it holds "
            "the place of an id, write a name on it."
        )
        return ClassList(lines, notes=(note,) * (len(gaps) > 1))
    rows = [line.rsplit(":", 3) for line in lines if not line.startswith("#")]
    if not any(len(row) > 1 for row in rows):
        return ClassList([row[0] for row in rows])
    if rows[0][0].startswith("item {"):  # The Object Detection API's file of that name.
        return ClassList([])
    # CVAT's lines are name:r,g,b:parts:actions.
    if strays := [row[0] for row in rows if len(row) == 1]:
        raise UserError(
            f"{path} has the line {strays[0]!r}, which is not name:r,g,b::. Correct it."
        )
    colors = [_color(path, row[0], row[1].split(",")) for row in rows if row[1]]
    return ClassList([row[0] for row in rows], colors if len(colors) == len(rows) else None)


def _from_table(path: Path) -> ClassList:
    """Reads CamVid's `name,r,g,b`, or Roboflow's `Pixel Value, Class`."""
    table = itertools.dropwhile(
        lambda row: "name" not in _keys(row), (row for _, row in read_rows(path))
    )
    keys, cells = _keys(next(table, [])), list(table)
    rows = [dict(zip(keys, row, strict=False)) for row in cells]
    names = [row.get("name", "") for row in rows]
    is_in_order = all(
        _WHOLE_NUMBER.sub(r"\1", row.get("id", str(label))) == str(label)
        for label, row in enumerate(rows)
    )
    if not (names and all(names) and is_in_order):
        raise UserError(
            f"{path} must have a heading, and the columns name,r,g,b or id,name with ids from 0. "
            "Correct it."
        )
    if not {"r", "g", "b"} & set(keys):
        return ClassList(names)
    return ClassList(
        names, [_color(path, row["name"], [row.get(k, "") for k in "rgb"]) for row in rows]
    )


def _keys(heading: list[str]) -> list[str]:
    return [_COLUMNS.get(cell.lower(), cell.lower()) for cell in heading]


def _color(path: Path, name: str, cells: list[str]) -> Color:
    levels = [int(match[1]) for cell in cells if (match := _WHOLE_NUMBER.fullmatch(cell.strip()))]
    if not (len(levels) == len(cells) == 3 and max(levels) < 256):
        raise UserError(f"{path} gives {name!r} the colour {cells}. Write three numbers in 0..255.")
    return levels[0], levels[1], levels[2]
