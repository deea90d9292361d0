"""Finds the YAML file of a YOLO data set, and the paths that it names on this machine."""

import contextlib
import dataclasses
import functools
import logging
import re
from pathlib import Path, PurePosixPath
from typing import Any

from zoo import limits
from zoo.config import yaml_files
from zoo.data.readers.layout.finding import entries
from zoo.data.readers.layout.split_names import kind_of
from zoo.errors import UserError, first_few

_log = logging.getLogger(__name__)

_SPLITS = ("train", "val", "valid", "validation", "test")


@dataclasses.dataclass(frozen=True)
class DataYaml:
    """A data set's YAML file, whose paths may be those of another machine."""

    path: Path

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        if not isinstance(content := yaml_files.read(self.path), dict):
            raise UserError(f"{self.path} must hold names, train and val. Correct it.")
        return {str(key).lower(): value for key, value in content.items()}

    @functools.cached_property
    def bases(self) -> list[Path]:
        """The folders that the YAML's `path` may stand for, if it is of another machine."""
        ends = _tails(str(self.settings.get("path") or ""))
        return [
            path
            for path in _within(self.path.parent, ends)
            if path != self.path.parent and exists(path)
        ]

    def locate(self, written: str) -> Path | None:
        """Finds a path from the YAML. If it does not exist, leading folders are dropped in turn."""
        tails = _tails(written)
        near = [
            p
            for tail in tails
            for base in (self.path.parent, *self.bases)
            for p in _within(base, [tail])
        ]
        as_written = [
            self.path.parent / str(self.settings.get("path") or "") / tails[0],
            self.path.parent / tails[0],
        ]
        path = next(filter(exists, [*as_written, *near]), None)
        return path.resolve() if path and ".." in path.parts else path

    def listed_paths(self, has_val_folder: bool) -> dict[str, list[Path]]:
        """Returns the folders or list files of each split.

        A validation path that leads nowhere is an error if the data `has_val_folder`.
        """
        listed: dict[str, list[Path]] = {}
        for split in filter(self.settings.get, _SPLITS):
            value = self.settings[split]
            written = [str(path) for path in (value if isinstance(value, list) else [value])]
            paths = [self.locate(path) for path in written]
            # Cut short, two different paths can end at the same place.
            is_lost = (
                None in paths
                or len(set(paths)) < len(set(written))
                or (paths == listed.get("train") and value != self.settings["train"])
            )
            if not is_lost:
                listed[split] = list(filter(None, paths))
            elif split == "train" or (split != "test" and has_val_folder):
                raise UserError(
                    f"{self.path} has its {split} images in {first_few(written)}, which is "
                    f"not in {self.path.parent}. Correct the path."
                )
            elif split != "test":
                _log.warning("%s names %s, which is missing.", self.path, first_few(written))
        return listed


def description_in(root: Path) -> DataYaml | None:
    """Returns the YAML file in `root` that names classes."""
    paths = [
        path
        for path in entries(root)
        if path.suffix.lower() in (".yaml", ".yml") and path.is_file() and _has_names(path)
    ]
    paths = [path for path in paths if path.stem in ("data", "dataset")] or paths
    if len(paths) > 1:
        raise UserError(f"{first_few(map(str, paths))} each describe a data set. Keep one.")
    return DataYaml(paths[0]) if paths else None


def description_above(root: Path) -> DataYaml | None:
    """Returns the YAML of the data set of which `root` is one split."""
    folder = root.absolute()
    parent = folder.parent
    with contextlib.suppress(UserError):  # What else lies above the data is not our concern.
        if description := description_in(parent):
            listed = description.listed_paths(has_val_folder=False)
            paths = [path.resolve() for own in listed.values() for path in own]
            tops = {
                p for path in paths for p in (path, *path.parents) if p.parent == parent.resolve()
            }
            is_beside = kind_of(folder.name) and any(kind_of(top.stem) for top in tops)
            return description if is_beside or folder.resolve() in tops else None
    return None


def _tails(written: str) -> list[Path]:
    """Returns a path, and then the same with one more leading folder dropped each time."""
    parts = PurePosixPath(written.replace("\\", "/")).parts
    return [Path(*parts[start:]) for start in range(len(parts))] or [Path()]


def _within(folder: Path, paths: list[Path]) -> list[Path]:
    return [folder / path for path in paths if not path.is_absolute() and ".." not in path.parts]


def _has_names(path: Path) -> bool:
    """Looks for `names` without parsing, so that an unrelated YAML file cannot stop a run."""
    limits.require_size(path, limits.YAML_BYTES)
    return bool(re.search(rb"(^|[\r\n])\W{0,9}names", path.read_bytes().replace(b"\0", b"")))


def exists(path: Path) -> bool:
    """Tells whether a path from a user's file exists, however odd it is."""
    try:
        return path.exists()
    except OSError:  # A name that is too long, say.
        return False
