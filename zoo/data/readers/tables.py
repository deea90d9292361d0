"""Reads CSV files as people and spreadsheets save them."""

import csv
import io
import re
from pathlib import Path

from zoo.errors import UserError
from zoo.files import read_text

_DELIMITERS = ",;\t|"

Row = tuple[int, list[str]]
"""A line number, and cells."""


def read_rows(path: Path) -> list[Row]:
    """Returns the rows that are not empty, with the white space in each cell normalised."""
    text = read_text(path)
    if stated := re.match(r'"?sep=(.)"?[,;\t ]*\n', text, re.IGNORECASE):  # Excel's hint.
        text, delimiter = text[stated.end() - 1 :], stated[1]
    else:
        lines = re.sub(r'"[^"]*"', "", text).split("\n")
        delimiter = max(_DELIMITERS, key=lambda mark: sum(mark in line for line in lines))
    table = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(table.line_num, [" ".join(cell.split()) for cell in row]) for row in table]
    except csv.Error as error:
        raise UserError(f"{path} is not a table ({error}). Correct it.") from None
    return [row for row in rows if any(row[1])]
