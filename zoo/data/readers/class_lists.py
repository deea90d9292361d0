"""The files in which labelling tools list their classes, some with a colour for each."""

import csv
import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path

from zoo.data.objects import BACKGROUND_NAMES
from zoo.errors import UserError
from zoo.files import read_lines

CLASS_NAMES_FILE = "class_names.txt"
CLASS_FILES = (
    *(CLASS_NAMES_FILE, "classes.txt", "obj.names", "classes.names"),
    *("labelmap.txt", "class_dict.csv", "_classes.csv"),
)
Color = tuple[int, int, int]


@dataclasses.dataclass(frozen=True)
class ClassList:
    """In the order of the ids."""

    names: list[str]
    colors: list[Color] | None = None

    @property
    def without_background(self) -> list[str]:
        return self.names[self.names[0].lower() in BACKGROUND_NAMES :]


def find_class_list(folders: Iterable[Path]) -> ClassList | None:
    """That of the first folder which has one."""
    paths = (folder / name for folder in folders for name in CLASS_FILES)
    if (path := next(filter(Path.is_file, paths), None)) is None:
        return None
    lines = read_lines(path)
    if path.suffix == ".csv":
        return _from_table(path, lines)
    rows = [line.rsplit(":", 3) for line in lines if not line.startswith("#")]
    if path.name != "labelmap.txt" or not any(len(row) > 1 for row in rows):
        return ClassList(lines)
    # CVAT's lines are name:r,g,b:parts:actions.
    colors = [_color(path, row[0], row[1].split(",")) for row in rows if row[1:2] not in ([], [""])]
    return ClassList([row[0] for row in rows], colors if len(colors) == len(rows) else None)


def _from_table(path: Path, lines: list[str]) -> ClassList:
    """CamVid's `name,r,g,b`, or Roboflow's `Pixel Value, Class`."""
    try:
        table = csv.reader(lines, delimiter=";" if ";" in lines[0] else ",", skipinitialspace=True)
        heading, *rows = ([cell.strip() for cell in row] for row in table if any(row))
    except (csv.Error, ValueError) as error:
        raise UserError(f"{path} is not a table ({error}). Correct it.") from None
    columns = [each.lower() for each in heading]
    if rows and all(len(row) == len(columns) for row in rows):
        if columns[1:] in (["r", "g", "b"], ["red", "green", "blue"]):
            return ClassList([row[0] for row in rows], [_color(path, r[0], r[1:]) for r in rows])
        if len(columns) == 2 and [row[0] for row in rows] == [str(n) for n in range(len(rows))]:
            return ClassList([row[1] for row in rows])
    raise UserError(
        f"{path} must have a heading, and the columns name,r,g,b or id,name with ids from 0. "
        "Correct it."
    )


def _color(path: Path, name: str, cells: list[str]) -> Color:
    levels = [int(each) for each in cells if re.fullmatch(r"\s*[0-9]{1,3}\s*", each)]
    if not (len(levels) == len(cells) == 3 and max(levels) < 256):
        raise UserError(f"{path} gives {name!r} the colour {cells}. Write three numbers in 0..255.")
    return levels[0], levels[1], levels[2]
