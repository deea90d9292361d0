"""Finds a data set from whichever level of its archive the user points at."""

from collections.abc import Callable, Sequence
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
        candidates = [child for path in candidates for child in entries(path) if child.is_dir()]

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
