"""Reads CSV files that give each image one label or several."""

import collections
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path, PureWindowsPath

from zoo.data.readers.classes.class_folders import LabelledSplit, split_of
from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, is_image
from zoo.data.readers.layout.finding import entries, files_below, subfolders
from zoo.data.readers.tables import Row, read_rows
from zoo.data.records import Record
from zoo.errors import UserError, counted, first_few, suggestion

_FILE = r"(?=.)(image|img|file|photo)?[ _]?(s|id|name|path|file|filename)?"
_LABEL = r"(label|class|classe|category|categorie|tag|target)s?([ _]?names?)?"
_SPLIT = r"split|set|subset|partition"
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

    def labelled(self, split: str) -> LabelledSplit:
        table, rows = self._rows_by_split[split]
        labels_of, notes = self._label_reader(table)
        by_image: dict[Path | str, tuple[Record, list[str]]] = {}
        for line, cells in rows:
            record = table.record(line, cells, split)
            key = record.name if record.errors else str(record.image)
            by_image.setdefault(key, (record, []))[1].extend(labels_of(cells))
        images = [(record, tuple(dict.fromkeys(names))) for record, names in by_image.values()]
        if unlisted := self._unlisted:
            notes.append(
                f"{counted(len(unlisted), 'image is', 'images are')} in no table, and not used: "
                f"{first_few(unlisted)}."
            )
        return LabelledSplit(images, notes, any(len(names) > 1 for _, names in images))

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
        listed = {
            path
            for table in self.tables
            for _, cells in table.rows
            for path in table.images.matches(cells[table.file_column])
        }
        every = {path for table in self.tables for path in table.images.paths}
        return sorted(map(str, every - listed))

    def _label_reader(self, table: "_Table") -> tuple[Callable[[list[str]], list[str]], list[str]]:
        """Returns a function from a row's cells to its labels, and warnings about its guesses."""
        others = [
            column
            for column in range(len(table.heading))
            if column not in (table.file_column, table.find(_SPLIT))
            and any(cells[column] for _, cells in table.rows)
            and (table.heading[column] or not any(table.heading))  # Not pandas' unnamed index.
        ]
        column = table.find(re.escape(self.column) if self.column else _LABEL)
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

    @classmethod
    def read(cls, path: Path, images: "_ImageIndex") -> "_Table | None":
        """Reads a table, or returns None if it names no images, as a list of classes does not."""
        rows = read_rows(path)
        width = max((len(cells) for _, cells in rows), default=0)
        rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]

        def likelihood(column: int) -> tuple[int, int]:
            cells = {row[column] for _, row in rows}
            return sum(map(_has_image_suffix, cells)), sum(bool(images.matches(c)) for c in cells)

        if width < 2 or not any(likelihood(column := max(range(width), key=likelihood))):
            return None
        first = next(
            index
            for index, (_, cells) in enumerate(rows)
            if _has_image_suffix(cells[column]) or images.matches(cells[column])
        )
        # A title above the heading fills one cell. Between the two may be images that are missing.
        above = [index for index in range(first) if sum(map(bool, rows[index][1])) > 1]
        named = [i for i in above if re.fullmatch(_FILE, rows[i][1][column], re.IGNORECASE)]
        if top := named[-1:] or above[-1:]:
            return cls(path, images, rows[top[0]][1], rows[top[0] + 1 :], column)
        return cls(path, images, [""] * width, rows[first:], column)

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
        if len(paths) > 1:  # Splits in folders of their own may use the same names.
            paths = [
                p for p in paths if split in (split_of(n, [split]) for n in self.images.parts(p))
            ] or paths
        if len(paths) == 1:
            return Record("/".join(self.images.parts(paths[0])), paths[0])
        cause = f"may be {first_few(map(str, paths))}" if paths else f"is not in {self.path.parent}"
        message = f"{self.path}, line {line}: the image {name!r} {cause}. Correct its path."
        return Record(f"line {line}", self.path.parent / name, errors=(message,))


class _ImageIndex:
    """Finds the images below a folder by the end of their path, with or without the suffix."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.paths = list(filter(is_image, files_below(folder)))
        self._by_name: dict[str, list[Path]] = {}
        for path in self.paths:
            for name in {path.name, path.stem}:
                self._by_name.setdefault(_folded(name), []).append(path)

    def parts(self, path: Path) -> tuple[str, ...]:
        return path.relative_to(self._folder).parts

    def matches(self, cell: str) -> list[Path]:
        """Returns the images whose folders agree best with a path, perhaps another machine's."""
        *folders, name = PureWindowsPath(cell).parts or [""]
        wanted = list(map(_folded, reversed(folders)))

        def agreement(path: Path) -> tuple[int, bool, bool]:
            own = list(map(_folded, reversed(self.parts(path)[:-1])))
            shared = [a == b for a, b in zip(own, wanted, strict=False)]
            return len(shared) if all(shared) else -1, own == wanted, name in (path.name, path.stem)

        ranked = {path: agreement(path) for path in self._by_name.get(_folded(name), ())}
        best = max(ranked.values(), default=None)
        return [path for path, rank in ranked.items() if rank == best and rank[0] >= 0]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _has_image_suffix(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def _plain(label: str) -> str:
    """Turns "1.0", as a spreadsheet may write the label 1, back into "1"."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", label)
