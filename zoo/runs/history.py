"""A CSV file that is rewritten whole with each row, so that it is never torn or doubled."""

import csv
import io
from pathlib import Path
from typing import Any

from zoo import files, remote
from zoo.reporting.run_files import read_rows


class History:
    def __init__(self, path: Path, rows: list[dict[str, Any]]) -> None:
        self.path = path
        self.rows = rows

    @classmethod
    def read(cls, path: Path) -> "History":
        return cls(path, read_rows(path))

    def add(self, row: dict[str, Any]) -> None:
        self.rows.append(row)
        self.write()

    def write(self) -> None:
        if not self.rows:
            remote.remove(self.path)
            return
        text = io.StringIO()
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        files.write_text(self.path, text.getvalue())
