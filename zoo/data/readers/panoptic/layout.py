"""Defines what each panoptic reader provides."""

import abc
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.finding import entries
from zoo.data.records import Record
from zoo.data.sources.descriptions import LabelDescription
from zoo.errors import UserError


@dataclasses.dataclass(frozen=True)
class Layout(abc.ABC):
    """Reads a data set in `root`. `parts` are the subfolders from which it is found too."""

    root: Path
    name: ClassVar[str]
    parts: ClassVar[Sequence[str]] = ()

    @classmethod
    def recognise(cls, root: Path) -> Self | None:
        return layout if (layout := cls(root)).splits() else None

    @abc.abstractmethod
    def splits(self) -> list[str]:
        """Returns the labelled splits: ["all"] if undivided, and none for another layout."""

    @abc.abstractmethod
    def default_description(self) -> Mapping[str, Any]:
        """Returns what the files say of their labels, or else what the public data set has."""

    @abc.abstractmethod
    def records(self, split: str, description: LabelDescription) -> list[Record]:
        """Returns a split's records, with the frames of each clip in order."""

    def documents(self) -> list[Path]:
        """Returns the label files that describe many images."""
        return []

    def category_ids(self) -> list[int] | None:
        """Returns the files' own numbers for the classes, if they have any."""
        return None


def paired_files(images: Path, labels: Path) -> dict[str, tuple[Path, Path]]:
    """Returns the image and label paths for each stem in either folder, even if one is missing."""
    stems = [by_stem(entries(folder)) for folder in (images, labels)]
    suffix = next((path.suffix for path in stems[0].values()), ".png")
    return {
        stem: (
            stems[0].get(stem, images / (stem + suffix)),
            stems[1].get(stem, labels / f"{stem}.png"),
        )
        for stem in stems[0] | stems[1]
    }


def by_stem(paths: Iterable[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in filter(is_image, paths):
        if files.setdefault(path.stem, path) != path:
            raise UserError(f"{files[path.stem]} and {path} are the same frame. Keep one.")
    return files
