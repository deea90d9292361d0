"""Reads CSV files as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from zoo import limits
from zoo.data.readers.images.decoder import IMAGE_SUFFIXES
from zoo.errors import UserError
from zoo.files import read_start, read_text

LABEL_HEADING = re.compile(
    r"(label|class|classe|category|categorie|tag|target)s?([ _]?names?)?", re.I
)
_PANDAS_INDEX = r"|unnamed: ?\d+(\.\d+)?|index|level_0"
INDEX_HEADING = re.compile(rf"{_PANDAS_INDEX}|idx|id|#|no\.?|row", re.I)
_IMAGE_HEADING = re.compile(
    r"(image|img|file|photo|picture|frame)[-_ ]?(s|id|name|path|file|filename|no|number)?", re.I
)
_DELIMITERS = ",;\t|"
_SNIFFED_BYTES = 2**16
_TITLE_ROWS = 10

Row = tuple[int, list[str]]
"""A line number, and cells."""

csv.field_size_limit(limits.TEXT_BYTES)  # The run lengths of a large mask exceed Python's limit.


def read_rows(path: Path) -> list[Row]:
    """Returns the rows that are not empty, with the white space in each cell normalised."""
    rows = _parsed(text := read_text(path))
    if text.count('"') % 2 and rows and "\n" in rows[-1][1][-1]:
        line = rows[-2][0] + 1 if len(rows) > 1 else 1
        raise UserError(f"{path}, line {line}, opens a quote that never closes. Correct it.")
    return _tidied(rows)


def first_rows(path: Path) -> list[Row]:
    """Returns a table's first rows however damaged the file is, to tell what it holds."""
    text = read_start(path, _SNIFFED_BYTES).replace("\r\n", "\n").replace("\r", "\n")
    rows = _tidied(_parsed(text))
    is_cut = len(rows) > 2 and path.stat().st_size > _SNIFFED_BYTES
    return rows[:-1] if is_cut else rows


def image_column(rows: Sequence[Row], is_image: Callable[[str], object]) -> int | None:
    """Returns the column that names images, if there is one.

    Where images are named by numbers, a column of row numbers or of classes seems to name them too.
    """
    width = max((len(cells) for _, cells in rows), default=0)
    columns = [["".join(cells[n : n + 1]) for _, cells in rows] for n in range(width)]
    counts = [sum(bool(is_image(cell)) for cell in set(cells)) for cells in columns]
    most, top = max(counts, default=0), heading_row(rows)

    def likelihood(column: int) -> tuple[int, bool, float]:
        cells, count = columns[column], counts[column]
        heading = cells[top]
        is_named = bool(_IMAGE_HEADING.fullmatch(heading)) and 2 * count >= most > 0
        doubts = (
            (0.5, LABEL_HEADING.fullmatch(heading)),
            (0.6, re.fullmatch(_PANDAS_INDEX, heading, re.I)),
            (0.9, _counts_rows(cells)),
            (0.95, INDEX_HEADING.fullmatch(heading)),
        )
        weight = next((weight for weight, applies in doubts if applies), 1)
        return sum(map(has_image_suffix, set(cells))), is_named, weight * count

    best = max(range(width), key=likelihood, default=None)
    return best if best is not None and any(likelihood(best)) else None


def heading_row(rows: Sequence[Row]) -> int:
    """Returns the position of the first row that is not a title, which fills only one cell."""
    return next((n for n, (_, cells) in enumerate(rows[:_TITLE_ROWS]) if any(cells[1:])), 0)


def has_image_suffix(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def _counts_rows(cells: list[str]) -> bool:
    numbers = [cell for cell in cells if cell.isdecimal()]
    return any(numbers == [str(n + first) for n in range(len(numbers))] for first in (0, 1))


def _parsed(text: str) -> list[Row]:
    if stated := re.match(r'"?sep=([,;\t| ])"?[,;\t ]*\n', text, re.IGNORECASE):  # Excel's hint.
        text, delimiter = text[stated.end() - 1 :], stated[1]
    else:
        lines = re.sub(r'"[^"]*"', "", text).split("\n")
        delimiter = max(_DELIMITERS, key=lambda mark: sum(mark in line for line in lines))
    table = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != " ")
    return [(table.line_num, row) for row in table if row]


def _tidied(rows: list[Row]) -> list[Row]:
    tidy = ((line, [" ".join(cell.split()) for cell in cells]) for line, cells in rows)
    return [row for row in tidy if any(row[1])]
