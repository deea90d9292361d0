"""Reads CSV files that give each image one label or several."""

import collections
import dataclasses
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path, PureWindowsPath

from zoo.data.readers.classes.class_folders import labelled_listing, split_of
from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.finding import entries, files_below, subfolders
from zoo.data.readers.layout.split_names import SplitColumn, split_column
from zoo.data.readers.tables import (
    INDEX_HEADING,
    LABEL_HEADING,
    Row,
    has_image_suffix,
    image_column,
    read_rows,
)
from zoo.data.records import Listing, Record
from zoo.errors import UserError, counted, first_few, suggestion

_FILE = r"(?=.)(image|img|file|photo)?[ _]?(s|id|name|path|file|filename)?"
_SPLIT = r"split|set|subset|partition"
_NO_NUMBER = re.compile(r"nan|n/?a|null|none|-?inf", re.I)
_FORMULA_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!)")
_NO_LABELS = r"(sample_?)?submission|predictions"


@dataclasses.dataclass(frozen=True)
class LabelTables:
    """Reads a table for each split, or one table, which may have a column of splits.

    Attributes:
        column: The heading of the labels, and `separator` what stands between several in a cell.
    """

    root: Path
    tables: list["_Table"]
    asked: Collection[str]
    column: str | None
    separator: str | None
    name = "CSV"
    parts = ()

    @classmethod
    def recognise(
        cls, root: Path, asked: Collection[str], column: str | None, separator: str | None
    ) -> "LabelTables | None":
        """Finds tables of labels. `asked` are the splits that the settings name."""
        folders = [root, *(folder for folder in subfolders(root) if split_of(folder.name, asked))]
        paths = [
            path
            for folder in folders
            for path in entries(folder)
            if path.suffix.lower() in (".csv", ".tsv")
            and not re.match(_NO_LABELS, path.stem.lower())
        ]
        index = functools.cache(_ImageIndex)
        tables = [table for path in paths if (table := _Table.read(path, index(path.parent)))]
        return cls(root, tables, asked, column, separator) if tables else None

    def splits(self) -> list[str]:
        return list(self._rows_by_split)

    def listing(self, split: str) -> Listing:
        table, rows = self._rows_by_split[split]
        labels_of, notes = self._label_reader(table)
        by_image: dict[Path | str, tuple[Record, list[str]]] = {}
        for line, cells in rows:
            record = table.record(line, cells, split)
            key = record.name if record.errors else str(record.image)
            by_image.setdefault(key, (record, []))[1].extend(labels_of(cells))
        if unlisted := self._unlisted:
            notes.append(
                f"{counted(len(unlisted), 'image is', 'images are')} in no table, and not used: "
                f"{first_few(unlisted)}."
            )
        return labelled_listing(by_image.values(), notes)

    @functools.cached_property
    def _rows_by_split(self) -> dict[str, tuple["_Table", list[Row]]]:
        splits: dict[str, tuple[_Table, list[Row]]] = {}
        for table in self.tables:
            folder = table.path.parent.name if table.path.parent != self.root else ""
            own = split_of(folder, self.asked) or split_of(table.path.stem, self.asked) or "all"
            column = table.find(_SPLIT)
            for line, cells in table.rows:
                split = own if column is None else cells[column].lower()
                if not split:
                    raise UserError(f"{table.path}, line {line}, names no split. Fill it in.")
                if (other := splits.setdefault(split, (table, []))[0]) is not table:
                    raise UserError(
                        f"Both {other.path} and {table.path} label the same split. Move one away, "
                        "or call them train.csv and val.csv."
                    )
                splits[split][1].append((line, cells))
        return splits

    @functools.cached_property
    def _unlisted(self) -> list[str]:
        cells = {(t.images, row[t.file_column]) for t in self.tables for _, row in t.rows}
        listed = {path for images, cell in cells for path in images.matches(cell)}
        every = {path for table in self.tables for path in table.images.paths}
        return sorted(map(str, every - listed))

    def _label_reader(self, table: "_Table") -> tuple[Callable[[list[str]], list[str]], list[str]]:
        """Returns a function from a row's cells to its labels, and warnings about its guesses."""
        others = table.other_columns
        column = table.find(re.escape(self.column) if self.column else LABEL_HEADING.pattern)
        if column is None and self.column:
            advice = suggestion(self.column, table.heading)
            raise UserError(f"{table.path} has no column {self.column!r}. {advice}")
        if column is None and len(others) != 1:
            table.require_indicators(others)
            return lambda cells: [table.heading[n] for n in others if _plain(cells[n]) == "1"], []

        at = others[0] if column is None else column
        guess = (
            f"The classes are taken from the column {table.heading[at]!r} of {table.path}. Confirm "
            "that with data.label_column, or move the file away to take them from the folders."
        )
        notes = [guess] if column is None and table.heading[at] else []
        table.refuse_missing_values(at)
        separator = self.separator or self._separator(table, at)
        if separator in (None, "none"):
            return lambda cells: [_plain(cells[at])] if cells[at] else [], notes
        note = (
            f"In {table.path}, {separator!r} is taken to stand between several labels. If it is "
            "part of their names, --set data.label_separator=none."
        )

        def split(cells: list[str]) -> list[str]:
            return [_plain(part.strip()) for part in cells[at].split(separator) if part.strip()]

        return split, notes + [note] * (self.separator is None)

    def _separator(self, table: "_Table", column: int) -> str | None:
        """Guesses what separates labels. Names may hold commas, so those need recurring parts."""
        cells = {
            row[column]
            for other in self.tables
            if other.heading == table.heading
            for _, row in other.rows
        }
        for separator in "|;,":
            parts = [part.strip() for cell in cells for part in set(cell.split(separator))]
            if len(parts) > len(cells) and (separator != "," or len(set(parts)) < len(parts)):
                return separator
        is_plural = table.heading[column].lower() in ("labels", "tags", "classes")
        words = collections.Counter(word for cell in cells for word in set(cell.split()))
        for cell in sorted(cell for cell in cells if " " in cell):
            if set(cell.split()) <= cells or (
                is_plural and any(words[word] > 1 for word in cell.split())
            ):
                raise UserError(
                    f"In {table.path}, {cell!r} may be one label or several. For several, --set "
                    "\"data.label_separator=' '\". For one, --set data.label_separator=none."
                )
        return None


@dataclasses.dataclass(frozen=True)
class _Table:
    """Holds a CSV file's rows, padded to one length. Without a heading, the names are empty."""

    path: Path
    images: "_ImageIndex"
    heading: list[str]
    rows: list[Row]
    file_column: int
    splits: SplitColumn | None

    @classmethod
    def read(cls, path: Path, images: "_ImageIndex") -> "_Table | None":
        """Reads a table, or returns None if it labels no images, as a list of classes or splits."""
        rows = read_rows(path)
        width = max((len(cells) for _, cells in rows), default=0)
        rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]

        if width < 2 or (column := image_column(rows, images.matches)) is None:
            return None
        first = next(
            index
            for index, (_, cells) in enumerate(rows)
            if has_image_suffix(cells[column]) or images.matches(cells[column])
        )
        # A title above the heading fills one cell. Between the two may be images that are missing.
        above = [index for index in range(first) if sum(map(bool, rows[index][1])) > 1]
        named = [i for i in above if re.fullmatch(_FILE, rows[i][1][column], re.IGNORECASE)]
        top = named[-1:] or above[-1:]
        heading, start = (rows[top[0]][1], top[0] + 1) if top else ([""] * width, first)
        splits = split_column(rows[start - bool(top) :])
        is_apart = splits and splits.position != column
        table = cls(path, images, heading, rows[start:], column, splits if is_apart else None)
        has_labels = table.other_columns or any(map(LABEL_HEADING.fullmatch, heading))
        return table if has_labels or not table.splits else None

    @functools.cached_property
    def other_columns(self) -> list[int]:
        """The columns that may hold labels: not the images, the splits or the rows' numbers."""
        taken = self.file_column, self.find(_SPLIT), self.splits and self.splits.position
        columns = [
            column
            for column, name in enumerate(self.heading)
            if column not in taken
            and any(cells[column] for _, cells in self.rows)
            and (name or not any(self.heading))
        ]
        return [n for n in columns if not self._is_index(n)] or columns

    def _is_index(self, column: int) -> bool:
        cells = [row[column] for _, row in self.rows]
        is_named = INDEX_HEADING.fullmatch(self.heading[column])
        return bool(is_named) and all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)

    def find(self, pattern: str) -> int | None:
        """Returns the column whose heading matches `pattern`."""
        columns = [
            column
            for column, name in enumerate(self.heading)
            if column != self.file_column and re.fullmatch(pattern, name, re.IGNORECASE)
        ]
        if len(columns) > 1:
            raise UserError(
                f"{self.path} has the columns {' and '.join(self.heading[n] for n in columns)}. "
                "Keep one, or for labels choose with --set data.label_column=NAME."
            )
        return columns[0] if columns else None

    def refuse_missing_values(self, column: int) -> None:
        """Keeps `NaN` among numbers, and a spreadsheet's errors, from becoming classes."""
        values = {_plain(cells[column]) for _, cells in self.rows} - {""}
        words = {value for value in values if not value.isdecimal()}
        is_numeric = words != values and all(map(_NO_NUMBER.fullmatch, words))
        for line, cells in self.rows if words else ():
            if _FORMULA_ERROR.fullmatch(cells[column]) or (is_numeric and cells[column] in words):
                raise UserError(
                    f"{self.path}, line {line}, has {cells[column]!r} in place of a label. Give "
                    "the image its label, or remove the line."
                )

    def require_indicators(self, columns: list[int]) -> None:
        """Checks that each of `columns` is named after a class, and holds 0 or 1."""
        faults = (
            f" Nor do they hold only 0 and 1: line {line} has {cells[n]!r} for {self.heading[n]}."
            for line, cells in self.rows
            for n in columns
            if _plain(cells[n]) not in ("0", "1", "")
        )
        if (fault := next(faults, "")) or not (columns and all(self.heading[n] for n in columns)):
            raise UserError(
                f"{self.path} has the columns {', '.join(self.heading)}, and none is called label."
                f"{fault} Correct that, or --set data.label_column=NAME."
            )

    def record(self, line: int, cells: list[str], split: str) -> Record:
        name = cells[self.file_column]
        paths = self.images.matches(name)
        if len(paths) > 1:  # The folders of splits or of classes may use the same names.
            split = (self.splits and self.splits.splits.get(line)) or split
            in_split = self.images.matches_in_split(name, split)
            in_folder = (self.images.matches(f"{cell}/{name}") for cell in cells if cell != name)
            candidates = itertools.chain([in_split], in_folder)
            paths = next((own for own in candidates if len(own) == 1), in_split or paths)
        if len(paths) == 1:
            return Record("/".join(self.images.parts(paths[0])), paths[0])
        examples = " or ".join(map(str, paths[:2]))
        cause = f"may be {examples}" if paths else f"is not in {self.path.parent}"
        message = f"{self.path}, line {line}: the image {name!r} {cause}. Correct its path."
        return Record(f"line {line}", self.path.parent / name, errors=(message,))


class _ImageIndex:
    """Finds the images below a folder by the end of their path, with or without the suffix."""

    def __init__(self, folder: Path) -> None:
        self._depth = len(folder.parts)
        self.paths = list(filter(is_image, files_below(folder)))
        # The keys are a file's name, and then its folders from the inside out.
        self._by_whole: dict[tuple[str, ...], list[Path]] = collections.defaultdict(list)
        self._by_end: dict[tuple[str, ...], list[Path]] = collections.defaultdict(list)
        for path in self.paths:
            folders = list(map(_folded, reversed(self.parts(path)[:-1])))
            for name in {_folded(path.name), _folded(path.stem)}:
                self._by_whole[name, *folders].append(path)
                for count in range(len(folders)):
                    self._by_end[name, *folders[:count]].append(path)
        self.matches = functools.cache(self._matches)
        self.matches_in_split = functools.cache(self._matches_in_split)

    def parts(self, path: Path) -> tuple[str, ...]:
        return path.parts[self._depth :]

    def _matches(self, cell: str) -> list[Path]:
        """Returns the images whose folders agree best with a path, perhaps another machine's."""
        parts = PureWindowsPath(cell).parts or ("",)
        key = tuple(map(_folded, reversed(parts)))
        shorter = (self._by_whole.get(key[:count]) for count in range(len(key) - 1, 0, -1))
        paths = self._by_whole.get(key) or self._by_end.get(key) or next(filter(None, shorter), [])
        if not paths and _plain(cell) != cell:
            return self.matches(_plain(cell))
        return [path for path in paths if parts[-1] in (path.name, path.stem)] or paths

    def _matches_in_split(self, cell: str, split: str) -> list[Path]:
        def is_in_split(path: Path) -> bool:
            return any(split_of(part, [split]) == split for part in self.parts(path))

        return list(filter(is_in_split, self.matches(cell)))


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _plain(label: str) -> str:
    """Turns "1.0" or "1e+00", as a spreadsheet or NumPy may write the label 1, back into "1"."""
    if re.fullmatch(r"\d(\.\d+)?[eE]\+0\d", label) and float(label).is_integer():
        return str(int(float(label)))
    return re.sub(r"^(\d+)[.,]0+$", r"\1", label)
