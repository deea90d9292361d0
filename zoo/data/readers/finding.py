"""Finds a data set from whichever level of its archive the user points at."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from zoo.errors import UserError, first_few

_SEARCH_DEPTH = 3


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
    candidates = [directory]
    for _ in range(_SEARCH_DEPTH + 1):
        found = [folder for path in candidates if (folder := recognise(path))]
        if len(found) > 1:
            roots = first_few(str(folder.root) for folder in found)
            raise UserError(f"{directory} holds several data sets: {roots}. Point at one of them.")
        if found:
            return found[0]
        candidates = [child for path in candidates for child in subfolders(path)]

    for parent in directory.absolute().parents[:2]:
        folder = recognise(parent)
        if folder and directory.absolute().relative_to(parent).as_posix() in folder.parts:
            return folder
    raise UserError(f"Found no data set in {directory}. Expected {expected} in it or below it.")


def entries(directory: Path) -> list[Path]:
    """What a folder holds, sorted, without what systems hide in it. Nothing, if it is no folder."""
    try:
        return sorted(path for path in directory.iterdir() if not path.name.startswith((".", "__")))
    except (PermissionError, FileNotFoundError, NotADirectoryError):
        return []


def subfolders(directory: Path) -> list[Path]:
    return [path for path in entries(directory) if path.is_dir()]


def spellings(split: str, names: Collection[str]) -> list[str]:
    """Those of `names` that `split` may stand for, as "val" does for "val2017" or "valid"."""
    pattern = re.escape(split) + r"(id|idation|ing)?[-_]?\d*"
    found = [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
    return [split] if split in names else found


def full_split_name(split: str, names: Collection[str], place: Path) -> str:
    if len(found := spellings(split, names)) != 1:
        raise UserError(
            f"{place} has {len(found)} matches for the split {split!r}. Set data.train_split and "
            f"data.val_split to two of: {', '.join(names)}."
        )
    return found[0]
