"""Reads lists such as `train.txt`, which divide a data set whose folders do not."""

import collections
import dataclasses
import functools
import logging
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from zoo.config.sections.data import DataConfig
from zoo.data.readers.layout.finding import entries, is_run, spellings, subfolders
from zoo.data.readers.layout.pairing import SPLIT, WHOLE, without_suffix
from zoo.data.readers.layout.patterns import plain_name
from zoo.data.records import Listing, Record
from zoo.errors import UserError, counted, first_few
from zoo.files import read_text

_log = logging.getLogger(__name__)

_LIST = re.compile(
    rf"(?:.*?[-_ ])?(trainval|{SPLIT})(?:[-_ ](?:list|files|names|images|ids|set|split|data))?"
    r"\.(?:txt|lst|list|csv)",
    re.I,
)
_DARKNET_LINE = re.compile(r"^\s*(train|valid)\s*=\s*(.+?)\s*$", re.M)
_NO_ENTRY = re.compile(
    r"#.*"  # A comment.
    r"|[\d.e+-]+(?:[\s,;]+[\d.e+-]*\.[\de+-]+)+"  # Measurements.
    r"|\W?(?:id|name|file|image)_?(?:id|name|path)?\W?(?:[,;].*)?",  # A table's heading.
    re.I,
)
_DEPTH, _MAX_FOLDERS, _MAX_LISTS, _LINES_TRIED = 3, 200, 10, 200


def is_split_list(path: Path) -> bool:
    """Recognises a list by its name. `train_0001.txt` is not one, but an image's labels."""
    return bool((match := _LIST.fullmatch(path.name)) and not re.search(r"\d", match[1]))


def listed_names(path: Path) -> set[str]:
    """Returns the stems that a list's lines begin with."""
    return {_tails(_first_cell(line))[-1] for line in _lines(path)}


@dataclasses.dataclass(frozen=True)
class ListedSplits:
    """Wraps a `source` that has one split, and divides it by the files in `lists`."""

    source: Any
    lists: dict[str, Path]
    offers_whole: bool

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    @property
    def name(self) -> str:
        return f"{self.source.name} (split by {first_few(p.name for p in self.lists.values())})"

    def splits(self) -> list[str]:
        has_train = any(
            "train" in path.name.lower() or "train" in n for n, path in self.lists.items()
        )
        return [*self.lists, *["train"] * (not has_train), *[WHOLE] * self.offers_whole]

    def listing(self, split: str, *options: Any) -> Listing:
        whole = self.source.listing(self.source.splits()[0], *options)
        if split == WHOLE:
            return whole
        index = _Index(whole.records)
        if split not in self.lists:  # All that a lone list of validation images leaves.
            listed = {index.find(line, p) for p in self.lists.values() for line in _lines(p)}
            return dataclasses.replace(whole, records=[r for r in whole.records if r not in listed])
        path = self.lists[split]
        by_line = {line: index.find(line, path) for line in _lines(path)}
        notes = list(whole.notes)
        if missing := [line for line, record in by_line.items() if record is None]:
            notes.append(
                f"{path} lists {counted(len(missing), 'image that is', 'images that are')} "
                f"unlabelled or missing: {first_few(missing)}."
            )
        records = list(dict.fromkeys(filter(None, by_line.values())))
        return dataclasses.replace(whole, records=records, notes=notes)


def with_split_lists(
    source: Any, config: DataConfig, records: Callable[[], Sequence[Record]]
) -> Any:
    """Divides `source` by any lists in or beside its folder. `records()` lists all of it."""
    splits = source.splits()
    if len(splits) > 1 or any(spellings(usual, splits) for usual in ("train", "val", "test")):
        return source
    by_folder = _lists_by_folder(source.root, functools.cache(lambda: _Index(records())))
    lists = next(iter(by_folder.values()), {})
    if len(by_folder) > 1:  # Then each goes by its path, and the user chooses.
        paths = [path for group in by_folder.values() for path in group.values()]
        lists = {Path(os.path.relpath(p.with_suffix(""), source.root)).as_posix(): p for p in paths}
        if config.train_split not in lists:
            _warn_of_several(lists)
            return source
    offers_whole = WHOLE in (config.train_split, config.val_split)
    return ListedSplits(source, lists, offers_whole) if lists else source


def _lists_by_folder(root: Path, index: Callable[[], "_Index"]) -> dict[Path, dict[str, Path]]:
    """Returns the lists in which most lines name an image, by folder and then by split."""
    by_folder: dict[Path, dict[str, Path]] = collections.defaultdict(dict)
    for split, path in _candidates(root):
        lines = _lines(path)[:_LINES_TRIED]
        if 2 * sum(index().find(line, path) is not None for line in lines) > len(lines):
            by_folder[path.parent].setdefault(split, path)
    if beside := by_folder.get(root.parent):  # Those may be another data set's.
        listed = {index().find(line, path) for path in beside.values() for line in _lines(path)}
        if 2 * len(listed - {None}) <= index().size:
            del by_folder[root.parent]
    return {folder: own for folder, own in by_folder.items() if not all("test" in n for n in own)}


def _warn_of_several(lists: dict[str, Path]) -> None:
    train = max(lists, key=lambda name: "train" in lists[name].name.lower())
    beside = [name for name, path in lists.items() if path.parent == lists[train].parent]
    val = next((name for name in beside if name != train), "val")
    _log.warning(
        "Several folders have lists of splits, and none is used: %s. Choose, as with %s",
        first_few(lists, 8),
        shlex.join(["--set", f"data={{train_split: {train}, val_split: {val}}}"]),
    )


def _candidates(root: Path) -> Iterator[tuple[str, Path]]:
    """Yields the files that may be lists, with their splits. Darknet's `.data` names its own."""
    level = [root]
    folders = [root, root.parent]
    for _ in range(_DEPTH):
        level = [child for folder in level for child in subfolders(folder) if not is_run(child)]
        folders += (level := level[:_MAX_FOLDERS])
    for paths in map(entries, folders):
        for path in (p for p in paths if p.suffix == ".data" and p.stat().st_size < 2**16):
            for split, written in _DARKNET_LINE.findall(read_text(path, errors="replace")):
                if (own := path.with_name(PurePosixPath(plain_name(written)).name)).is_file():
                    yield split, own
        named = {path: match[1].lower() for path in paths if (match := _LIST.fullmatch(path.name))}
        if len(named) <= _MAX_LISTS:  # More are the labels of images that are named so.
            yield from ((split, path) for path, split in named.items())


def _lines(path: Path) -> list[str]:
    try:
        lines = [line.strip() for line in read_text(path).split("\n")]
    except UserError as error:
        _log.warning("%s", error)
        return []
    return [line for line in lines if line and not _NO_ENTRY.fullmatch(line)]


def _first_cell(line: str) -> str:
    return re.split(r"[\s,;]", line)[0].strip('"')


class _Index:
    """Finds a record by the end of its image's path, if only one ends so."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.size = len(records)
        self._by_tail: dict[str, list[Record]] = collections.defaultdict(list)
        for record in records:
            for tail in {record.name, *_tails(str(record.image))}:
                self._by_tail[tail].append(record)

    def find(self, line: str, source: Path) -> Record | None:
        """Finds the record for a line: a name or a path, perhaps followed by a mask or a class."""
        for written in line.strip('"'), _first_cell(line):
            candidates = (self._by_tail.get(tail, []) for tail in _tails(written))
            if record := next((matches[0] for matches in candidates if len(matches) == 1), None):
                exact = source.parent / written  # If that exists, it may be another data set's.
                is_there = os.path.isfile(exact) and not Path(written).is_absolute()  # noqa: PTH113
                is_another = is_there and exact.resolve() != Path(str(record.image)).resolve()
                return None if is_another else record
        return None


def _tails(path: str) -> list[str]:
    """Returns the last parts of a path without its suffix, the longest first."""
    parts = without_suffix(plain_name(path)).split("/")
    return ["/".join(parts[start:]) for start in range(max(len(parts) - 4, 0), len(parts))]
