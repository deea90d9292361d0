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
HIDDEN = (".", "__MACOSX", "__pycache__", "@eaDir")


class NoDataError(UserError):
    """No known layout fits."""


class AmbiguousDataError(UserError):
    """Its files pair up in several ways."""


class SeveralDatasetsError(AmbiguousDataError):
    """Whether they belong together, only the user knows."""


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
        found = [folder for path in candidates if (folder := recognise(path))]
        if len(found) > 1:
            roots = first_few(str(folder.root) for folder in found)
            raise SeveralDatasetsError(
                f"{directory} holds several data sets: {roots}. Point at one of them."
            )
        if found:
            return found[0]
        candidates = [
            child for path in candidates for child in subfolders(path) if not is_run(child)
        ]

    if whole := _found_above(directory, recognise):
        if tests := spellings("test", directory.absolute().relative_to(whole.root).parts):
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
    """What a folder holds, sorted, without what systems hide in it. Nothing, if it is no folder."""
    names, folders = _contents(directory)
    return [directory / name for name in sorted(names + folders)]


def subfolders(directory: Path) -> list[Path]:
    return [directory / name for name in _contents(directory)[1]]


def files_below(folder: Path) -> Iterator[Path]:
    """In sorted order. It passes over runs, whose own pictures would otherwise join the data."""
    return (place / name for place, names in walk(folder) for name in names)


def walk(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """`files_below` as each folder and the names of its files, which is far quicker."""

    def below(place: Path, above: tuple[Path, ...]) -> Iterator[tuple[Path, list[str]]]:
        if len(above) > limits.NESTING:
            raise UserError(f"{folder} is over {limits.NESTING} folders deep. Flatten it.")
        names, inner = _contents(place)
        yield place, names
        for path in (place / name for name in inner):
            if (real := path.resolve()) not in above and not is_run(path):  # Links may loop.
                yield from below(path, (*above, real))

    return below(folder, (folder.resolve(),))


def _contents(directory: Path) -> tuple[list[str], list[str]]:
    """The names of its files and those of its folders, as `entries` finds them."""
    names: tuple[list[str], list[str]] = [], []
    with contextlib.suppress(*_NOT_LISTABLE), os.scandir(directory) as found:
        for each in found:
            if not each.name.startswith(HIDDEN):
                is_folder = os.path.isdir(each) if each.is_symlink() else each.is_dir()  # noqa: PTH112
                names[is_folder].append(each.name)
    return sorted(names[0]), sorted(names[1])


def is_run(folder: Path) -> bool:
    return os.path.isfile(folder / "data_report.json")  # noqa: PTH113, as it never raises.


def spellings(split: str, names: Collection[str]) -> list[str]:
    """Those of `names` that `split` may stand for, as "val" does for "val2017" or "valid"."""
    pattern = re.escape(split) + r"(id|idation|ing)?[-_]?\d*"
    found = [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
    return [split] if split in names else found


def full_split_name(split: str, names: Collection[str], place: Path) -> str:
    if len(found := spellings(split, names)) != 1:
        raise UserError(
            f"{place} has {len(found)} matches for the split {split!r}. {suggestion(split, names)} "
            "The settings data.train_split and data.val_split name the splits."
        )
    return found[0]
