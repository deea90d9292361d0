"""Reads lists such as `train.txt`, which divide a data set whose folders do not."""

import collections
import dataclasses
import functools
import logging
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from zoo.config.sections.data import DataConfig
from zoo.data.readers.layout.finding import file_names, is_run, subfolders, walk
from zoo.data.readers.layout.pairing import HOLDOUT, IMAGE_MARK, MASK_MARK, SPLIT, without_suffix
from zoo.data.readers.layout.patterns import plain_name
from zoo.data.readers.layout.split_names import kind_of
from zoo.data.readers.tables import has_image_suffix
from zoo.data.records import Listing, Record
from zoo.errors import counted, first_few
from zoo.files import read_start, read_text

_log = logging.getLogger(__name__)

_LIST = re.compile(
    rf"(?:.*?[-_ ])?(trainval|{SPLIT}|{HOLDOUT})"
    r"(?:[-_ ](?:list|files|names|images|ids|set|split|data))?\.(?:txt|lst|list|csv)",
    re.I,
)
_DARKNET_LINE = re.compile(r"^\s*(train|valid)\s*=\s*(.+?)\s*$", re.M)
_NO_ENTRY = re.compile(
    r"#.*"  # A comment.
    r"|[\d.e+-]+(?:[\s,;]+[\d.e+-]*\.[\de+-]+)+"  # Measurements.
    r"|\W?(?:id|name|file|image)_?(?:id|name|path)?\W?(?:[,;].*)?",  # A table's heading.
    re.I,
)
_LIST_FOLDER = re.compile(r".*(splits?|lists?|sets)|meta(data)?", re.I)
_CLASS_AFTER_SUFFIX = re.compile(r"(?<=\.jpg|\.png)_\w+$", re.I)  # Kaggle's `a.jpg_3`.
_DEPTH, _MAX_FOLDERS, _MAX_LISTS, _LINES_TRIED = 3, 200, 10, 200
_SNIFFED_BYTES = 2**18


class Division(NamedTuple):
    """Holds the parts of a stored split, and says what it was divided `by`."""

    by: str
    splits: dict[str, Listing]
    files: Sequence[Path] = ()


def is_split_list(path: Path) -> bool:
    """Recognises a list by its name. `train_0001.txt` is not one, but an image's labels."""
    return bool((match := _LIST.fullmatch(path.name)) and not re.search(r"\d", match[1]))


def listed_names(path: Path) -> set[str]:
    """Returns the stems that a list's lines begin with."""
    lines = _entries(read_text(path, errors="replace"))
    return {_tails(_first_cell(line))[-1] for line in lines}


class SplitLists:
    """Finds lists in `root`, up to three levels below it, or beside it, and divides by them."""

    def __init__(self, root: Path, whole: Listing, config: DataConfig) -> None:
        self._root, self._whole, self._config = root, whole, config

    @property
    def are_found(self) -> bool:
        return bool(self._by_folder)

    @functools.cached_property
    def index(self) -> "RecordIndex":
        return RecordIndex(self._whole.records, self._names_of)

    def divide(self) -> Division | None:
        """Returns each list's records. Without a list for training, that gets all the others."""
        lists = next(iter(self._by_folder.values()), {})
        if len(self._by_folder) > 1:  # Then each goes by its path, and the user chooses.
            paths = [path for group in self._by_folder.values() for path in group.values()]
            names = (os.path.relpath(path.with_suffix(""), self._root) for path in paths)
            lists = {Path(name).as_posix(): path for name, path in zip(names, paths, strict=True)}
            if self._config.train_split not in lists:
                _warn_of_several(lists)
                return None
        if not lists:
            return None
        splits = {name: self._listing(path) for name, path in lists.items()}
        if not any("train" in f"{name} {path.name.lower()}" for name, path in lists.items()):
            listed = self._listed(lists.values())
            rest = [record for n, record in enumerate(self._whole.records) if n not in listed]
            splits["train"] = dataclasses.replace(self._whole, records=rest)
        return Division(first_few(path.name for path in lists.values()), splits)

    def _listing(self, path: Path) -> Listing:
        by_line = {line: self.index.find(line, path) for line in _entries(read_text(path))}
        notes = list(self._whole.notes)
        if missing := [line for line, position in by_line.items() if position is None]:
            notes.append(
                f"{path} lists {counted(len(missing), 'image that is', 'images that are')} "
                f"unlabelled or missing: {first_few(missing)}."
            )
        records = [self._whole.records[n] for n in dict.fromkeys(by_line.values()) if n is not None]
        return dataclasses.replace(self._whole, records=records, notes=notes)

    def _listed(self, paths: Iterable[Path]) -> set[int | None]:
        texts = {path: read_text(path, errors="replace") for path in paths}
        return {self.index.find(line, p) for p in texts for line in _entries(texts[p])} - {None}

    @functools.cached_property
    def _by_folder(self) -> dict[Path, dict[str, Path]]:
        """The lists in which most lines name an image, by folder and then by split."""
        by_folder: dict[Path, dict[str, Path]] = collections.defaultdict(dict)
        for split, path in _candidates(self._folders):
            # Leniently, so that a damaged list is known for a list, and its damage is reported.
            lines = _entries(read_start(path, _SNIFFED_BYTES))[:_LINES_TRIED]
            if 2 * sum(self.index.find(line, path) is not None for line in lines) > len(lines):
                by_folder[path.parent].setdefault(split, path)
        kept = {folder: self._kept(folder, lists) for folder, lists in by_folder.items()}
        return {folder: lists for folder, lists in kept.items() if lists}

    @functools.cached_property
    def _folders(self) -> dict[Path, list[str]]:
        """The folders to look in, with the names of their files."""
        level, folders = [self._root], [self._root, self._root.parent]
        for _ in range(_DEPTH):
            level = [child for parent in level for child in subfolders(parent) if not is_run(child)]
            folders += (level := level[:_MAX_FOLDERS])
        return {folder: file_names(folder) for folder in folders}

    def _kept(self, folder: Path, lists: dict[str, Path]) -> dict[str, Path]:
        is_for_tests = all(kind_of(name) in ("test", "holdout") for name in lists)
        return {} if is_for_tests or self._is_anothers(folder, lists) else lists

    def _is_anothers(self, folder: Path, lists: dict[str, Path]) -> bool:
        """Tells whether lists outside the root name so few images that they are another set's."""
        is_outside = folder == self._root.parent or not folder.is_relative_to(self._root)
        return is_outside and 2 * len(self._listed(lists.values())) <= self.index.size

    def _names_of(self, record: Record) -> set[str]:
        return {record.name, *_tails(str(record.image))}


class FurtherSplitLists(SplitLists):
    """Looks further: in every folder, for more spellings of a name, and at a lone list of tests."""

    @property
    def tables(self) -> list[Path]:
        """The CSV files within the data folder."""
        return [
            folder / name
            for folder, names in self._folders.items()
            for name in names
            if name.lower().endswith((".csv", ".tsv")) and folder.is_relative_to(self._top)
        ]

    @property
    def _top(self) -> Path:
        given = self._config.dir
        return given if given and self._root.is_relative_to(given) else self._root

    @functools.cached_property
    def _folders(self) -> dict[Path, list[str]]:
        parent = self._root.parent
        beside = [folder for folder in subfolders(parent) if _LIST_FOLDER.fullmatch(folder.name)]
        return dict(walk(self._top)) | {folder: file_names(folder) for folder in (parent, *beside)}

    def _kept(self, folder: Path, lists: dict[str, Path]) -> dict[str, Path]:
        if self._is_anothers(folder, lists):
            return {}
        return {
            name: path
            for name, path in lists.items()
            if len(self._listed([path])) < self.index.size  # Else it is their table of labels.
            and listed_names(path).isdisjoint(self._unlabelled[kind_of(name)])
        }

    @functools.cached_property
    def _unlabelled(self) -> dict[str | None, set[str]]:
        """The stems of the images in folders such as `test/` that have no record, by split.

        A list of those may seem to name ours, where both are numbered from 0.
        """
        files = (file for r in self._whole.records for file in (r.image_file, r.mask) if file)
        used = {file.parent for file in files}
        stems: dict[str | None, set[str]] = collections.defaultdict(set)
        for folder, names in self._folders.items():
            if folder not in used and folder.is_relative_to(self._top):
                for kind in filter(None, map(kind_of, folder.relative_to(self._top).parts)):
                    stems[kind] |= set(map(without_suffix, filter(has_image_suffix, names)))
        return stems

    def _names_of(self, record: Record) -> set[str]:
        stem = _tails(str(record.image))[-1]
        masks = [_tails(str(record.mask))[-1]] if record.mask else []
        plain = [IMAGE_MARK.sub("", stem), *(MASK_MARK.sub("", mask) for mask in masks)]
        return {*super()._names_of(record), *masks, *plain}


def _warn_of_several(lists: dict[str, Path]) -> None:
    train = max(lists, key=lambda name: "train" in lists[name].name.lower())
    beside = [name for name, path in lists.items() if path.parent == lists[train].parent]
    val = next((name for name in beside if name != train), "val")
    _log.warning(
        "Several folders have lists of splits, and none is used: %s. Choose, as with %s",
        first_few(lists, 8),
        shlex.join(["--set", f"data={{train_split: {train}, val_split: {val}}}"]),
    )


def _candidates(folders: dict[Path, list[str]]) -> Iterator[tuple[str, Path]]:
    """Yields the files that may be lists, with their splits. Darknet's `.data` names its own."""
    for folder, names in folders.items():
        for path in (folder / name for name in names if name.endswith(".data")):
            for split, written in _DARKNET_LINE.findall(read_start(path, 2**16)):
                if (own := path.with_name(PurePosixPath(plain_name(written)).name)).is_file():
                    yield split, own
        named = {name: match[1].lower() for name in names if (match := _LIST.fullmatch(name))}
        if len(named) <= _MAX_LISTS:  # More are the labels of images that are named so.
            yield from ((split, folder / name) for name, split in named.items())


def _entries(text: str) -> list[str]:
    lines = (line.strip() for line in re.split("[\r\n]", text))
    return [line for line in lines if line and not _NO_ENTRY.fullmatch(line)]


def _first_cell(line: str) -> str:
    return re.split(r"[\s,;]", line)[0].strip('"')


class RecordIndex:
    """Finds a record by one of its names, such as the end of its path, if no other has that."""

    def __init__(self, records: Sequence[Record], names_of: Callable[[Record], set[str]]) -> None:
        self.size, self._records = len(records), records
        self._by_name: dict[str, list[int]] = collections.defaultdict(list)
        for position, record in enumerate(records):
            for name in names_of(record):
                self._by_name[name].append(position)

    def find(self, line: str, source: Path | None = None) -> int | None:
        """Finds the position for a line of `source`: a name or a path, and perhaps more cells."""
        for written in line.strip('"'), _first_cell(line), _CLASS_AFTER_SUFFIX.sub("", line):
            candidates = (self._by_name.get(tail, []) for tail in _tails(written))
            if matches := next((own for own in candidates if len(own) == 1), None):
                is_another = source and self._is_another(source, written, self._records[matches[0]])
                return None if is_another else matches[0]
        return None

    @staticmethod
    def _is_another(source: Path, written: str, record: Record) -> bool:
        """Tells whether the path as written leads to a file of another data set."""
        exact = source.parent / written
        if Path(written).is_absolute() or not os.path.isfile(exact):  # noqa: PTH113
            return False
        return exact.resolve() not in (
            Path(str(own)).resolve() for own in (record.image, record.mask)
        )


def _tails(path: str) -> list[str]:
    """Returns the last parts of a path without its suffix, the longest first."""
    parts = without_suffix(plain_name(path)).split("/")
    return ["/".join(parts[start:]) for start in range(max(len(parts) - 4, 0), len(parts))]
