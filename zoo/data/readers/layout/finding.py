"""Finds a data set from whichever level of its archive the user points at."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from zoo import limits
from zoo.errors import UserError, first_few, suggestion

_SEARCH_DEPTH = 3
_NOT_LISTABLE = (PermissionError, FileNotFoundError, NotADirectoryError)
LABEL_SUFFIXES = (".txt", ".xml", ".json", ".csv", ".mat", ".tfrecord", ".record")
HIDDEN = (".", "__MACOSX", "__pycache__", "@eaDir")


class NoDataError(UserError):
    """The folder is in no known layout."""


class AmbiguousDataError(UserError):
    """The folder's images and labels pair up in several ways."""


class SeveralDatasetsError(AmbiguousDataError):
    """The folder holds several data sets, and only the user knows which is meant."""


class OnDisk(Protocol):
    @property
    def root(self) -> Path: ...

    @property
    def parts(self) -> Sequence[str]:
        """The subfolders that belong to it."""


Found = TypeVar("Found", bound=OnDisk)


def find_dataset(
    directory: Path, recognise: Callable[[Path], Found | None], expected: str
) -> Found:
    """Finds the one data set at or below `directory`, or the one that it is a part of."""
    if directory.is_file():
        raise UserError(f"{directory} is a file. Point --data_dir at the data set's folder.")
    if not directory.is_dir():
        raise UserError(f"The data folder {directory} does not exist. Check --data_dir.")
    is_training_part = spellings("train", directory.absolute().parts[-2:])
    if is_training_part and (whole := _found_above(directory, recognise)):
        return whole
    candidates = [directory]
    for _ in range(_SEARCH_DEPTH + 1):
        datasets = [folder for path in candidates if (folder := recognise(path))]
        if len(datasets) > 1:
            roots = first_few(str(folder.root) for folder in datasets)
            raise SeveralDatasetsError(
                f"{directory} holds several data sets: {roots}. Point at one of them."
            )
        if datasets:
            return datasets[0]
        candidates = [
            child for path in candidates for child in subfolders(path) if not is_run(child)
        ]

    if whole := _found_above(directory, recognise):
        if tests := spellings("test", directory.absolute().relative_to(whole.root).parts):
            if directory.name not in tests and (own := recognise(directory.absolute().parent)):
                return own  # `test/images` stands for `test`.
            raise UserError(
                f"{directory} is one split of a data set. Point --data_dir at {whole.root}, and "
                f"--set data.val_split={tests[0]} to score it."
            )
        return whole
    raise NoDataError(f"Found no data set in {directory}. Expected {expected} in it or below it.")


def _found_above(directory: Path, recognise: Callable[[Path], Found | None]) -> Found | None:
    for parent in reversed(directory.absolute().parents[:2]):
        with contextlib.suppress(UserError):  # What else lies above the data is not our concern.
            folder = recognise(parent)
            if folder and directory.absolute().relative_to(parent).as_posix() in folder.parts:
                return folder
    return None


def entries(directory: Path) -> list[Path]:
    """Lists a folder's visible files and subfolders, sorted. A missing folder is empty."""
    names, folders = _contents(directory)
    return [directory / name for name in sorted(names + folders)]


def subfolders(directory: Path) -> list[Path]:
    return [directory / name for name in _contents(directory)[1]]


def file_names(directory: Path) -> list[str]:
    return _contents(directory)[0]


def files_below(folder: Path) -> Iterator[Path]:
    """Yields all files in sorted order. It skips runs, whose pictures are not data."""
    return (parent / name for parent, names in walk(folder) for name in names)


def walk(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yields each folder with the names of its files. It is far quicker than `files_below`."""

    def below(parent: Path, above: tuple[Path, ...]) -> Iterator[tuple[Path, list[str]]]:
        if len(above) > limits.NESTING:
            raise UserError(f"{folder} is over {limits.NESTING} folders deep. Flatten it.")
        names, inner = _contents(parent)
        yield parent, names
        for path in (parent / name for name in inner):
            if (real := path.resolve()) not in above and not is_run(path):  # Links may loop.
                yield from below(path, (*above, real))

    return below(folder, (folder.resolve(),))


def _contents(directory: Path) -> tuple[list[str], list[str]]:
    """Returns the sorted names of a folder's visible files, and those of its subfolders."""
    names: tuple[list[str], list[str]] = [], []
    with contextlib.suppress(*_NOT_LISTABLE), os.scandir(directory) as listing:
        for entry in listing:
            if not entry.name.startswith(HIDDEN):
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112
                names[is_folder].append(entry.name)
    return sorted(names[0]), sorted(names[1])


def is_run(folder: Path) -> bool:
    return os.path.isfile(folder / "data_report.json")  # noqa: PTH113, as it never raises.


def spellings(split: str, names: Collection[str]) -> list[str]:
    """Returns the `names` that `split` may stand for, as "val" does for "val2017" or "valid"."""
    pattern = re.escape(split) + r"(id|idation|ing)?[-_]?\d*"
    matches = [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
    return [split] if split in names else matches


def full_split_name(split: str, names: Collection[str], root: Path) -> str:
    if len(matches := spellings(split, names)) != 1:
        raise UserError(
            f"{root} has {len(matches)} matches for the split {split!r}. "
            f"{suggestion(split, names)} The settings data.train_split and data.val_split name the "
            "splits."
        )
    return matches[0]
