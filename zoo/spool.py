"""Keeps growing lists on disk, so that a summary of any number of images takes no memory."""

import json
import os
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from zoo import files

__all__: list[str] = []


class Spool:
    """Stores a list of JSON values, one on each line, in `path` or in a temporary file."""

    def __init__(self, path: Path | None = None) -> None:
        self._file = path.open("a+b") if path else tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)
        self._file.seek(0)  # A killed process may have left its last line unfinished.
        self.cut_at(sum(len(line) for line in self._file if line.endswith(b"\n")))

    def append(self, item: Any) -> None:
        self._file.write(f"{json.dumps(item)}\n".encode())

    def mark(self) -> int:
        """Saves what it holds, and returns a place for `cut_at` and `between`."""
        return self._file.seek(0, os.SEEK_END)

    def cut_at(self, mark: int) -> None:
        self._file.truncate(mark)

    def between(self, start: int, end: int) -> Iterator[Any]:
        """Yields the items that were appended between two marks."""
        self._file.seek(start)
        while start < end and (line := self._file.readline()):
            start += len(line)
            yield json.loads(line)

    def __iter__(self) -> Iterator[Any]:
        return self.between(0, self.mark())


def write_document(path: Path, document: Spool | Mapping[str, Any]) -> None:
    """Writes JSON, with a line for each item of a `Spool` or an iterator."""
    with files.writing_text(path) as file:
        file.writelines(_pieces(document))
        file.write("\n")


def _pieces(value: Any) -> Iterator[str]:
    if isinstance(value, Spool | Iterator):
        yield "["
        for index, item in enumerate(value):
            yield "," * bool(index) + "\n" + json.dumps(item, ensure_ascii=False)
        yield "\n]"
    elif isinstance(value, Mapping):
        yield "{"
        for index, (key, member) in enumerate(value.items()):
            yield ",\n" * bool(index) + f"{json.dumps(key)}: "
            yield from _pieces(member)
        yield "}"
    else:
        yield json.dumps(value, ensure_ascii=False)
