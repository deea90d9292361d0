"""What each panoptic reader provides."""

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
    """A data set on disk. `parts` are the subfolders from which it is found, too."""

    root: Path
    name: ClassVar[str]
    parts: ClassVar[Sequence[str]] = ()

    @classmethod
    def recognise(cls, root: Path) -> Self | None:
        return layout if (layout := cls(root)).splits() else None

    @abc.abstractmethod
    def splits(self) -> list[str]:
        """Those with labels: ["all"] if it is undivided, and none if this is not its layout."""

    @abc.abstractmethod
    def usual_description(self) -> Mapping[str, Any]:
        """What the files say of their labels, or what the layout's public data set has."""

    @abc.abstractmethod
    def records(self, split: str, meaning: LabelDescription) -> list[Record]:
        """The frames of a clip follow one another in order."""

    def documents(self) -> list[Path]:
        """The files that say something of many images."""
        return []

    def category_ids(self) -> list[int] | None:
        """The files' own numbers for the classes, if they have any."""
        return None


def paired_files(images: Path, labels: Path) -> dict[str, tuple[Path, Path]]:
    """Each stem in either folder, with the paths that its image and labels have or should have."""
    found = [by_stem(entries(folder)) for folder in (images, labels)]
    suffix = next((path.suffix for path in found[0].values()), ".png")
    return {
        stem: (
            found[0].get(stem, images / (stem + suffix)),
            found[1].get(stem, labels / f"{stem}.png"),
        )
        for stem in found[0] | found[1]
    }


def by_stem(paths: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in filter(is_image, paths):
        if found.setdefault(path.stem, path) != path:
            raise UserError(f"{found[path.stem]} and {path} are the same frame. Keep one.")
    return found
