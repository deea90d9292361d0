"""Defines what the writers of all label formats share."""

import dataclasses
import logging
import re
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from zoo.data.instances import Instance
from zoo.data.objects import BACKGROUND_NAMES
from zoo.data.readers.images.decoder import read_image
from zoo.data.writers.images import ImageFolder

_log = logging.getLogger(__name__)

SPLIT = "train"
DESCRIPTION = "Model-labelled: these are predictions."
_SUFFIXES_OF_ALL_TOOLS = ".jpg", ".jpeg", ".png"  # Label Studio silently passes over any other.


class Category(NamedTuple):
    id: int
    name: str
    is_thing: bool


@dataclasses.dataclass(frozen=True)
class Categories:
    """Lists a model's classes by label. With `has_background`, the first gets no shapes."""

    all: Sequence[Category]
    has_background: bool = False

    @classmethod
    def of(cls, model: Any, things: Container[int], has_background: bool = False) -> "Categories":
        ids = getattr(model, "category_ids", range(len(model.class_names)))
        pairs = enumerate(zip(ids, model.class_names, strict=True))
        return cls([Category(*entry, label in things) for label, entry in pairs], has_background)

    @property
    def of_shapes(self) -> Sequence[Category]:
        return self.all[self.has_background :]

    def name(self, label: int) -> str:
        return on_one_line(self.all[label].name)

    @property
    def shape_names(self) -> list[str]:
        return [self.name(label) for label in range(self.has_background, len(self.all))]


class LabelledImage(Protocol):
    """Holds an image and its objects. If each pixel has a class, "labels" is `[H, W]`.

    A video's frame has its number as `frame`, and the video's file as `source`.
    """

    source: Path | None
    frame: int | None

    def original(self) -> Path | np.ndarray: ...

    @property
    def size(self) -> tuple[int, int]: ...

    def instances(self) -> list[Instance]: ...

    def __contains__(self, key: object, /) -> bool: ...

    def __getitem__(self, key: str, /) -> np.ndarray: ...


class DatasetWriter:
    """Writes a data set into `root`, an image at a time."""

    images: ClassVar[str]
    names_background: ClassVar[bool] = False

    def __init__(self, root: Path, categories: Categories) -> None:
        self.root, self.categories = root, categories
        self._images = ImageFolder(root / self.images)
        is_lost = categories.has_background and not self.names_background
        if is_lost and (name := categories.name(0)).lower() not in BACKGROUND_NAMES:
            _log.warning(
                "The class %s gets no shapes, and so reads back as background. "
                "--label_format=voc keeps its name.",
                name,
            )

    def add(self, name: str, labelled: LabelledImage) -> None:
        """Writes one image and its labels.

        Subfolders become part of its name, since many tools do not look into them.
        """
        image = labelled.original()
        if isinstance(image, Path) and image.suffix.lower() not in _SUFFIXES_OF_ALL_TOOLS:
            image = read_image(image)
        self._write(self._images.add(re.sub(r"[/\\\s]", "_", name), image), labelled)

    def finish(self) -> None:
        """Writes what belongs to all the images together."""
        raise NotImplementedError

    def _write(self, image: Path, labelled: LabelledImage) -> None:
        raise NotImplementedError

    def _shapes(self, labelled: LabelledImage) -> list[Instance]:
        """Returns the instances that have an area and are not background."""
        return [
            shape
            for shape in labelled.instances()
            if shape.label >= self.categories.has_background and min(shape.bbox[2:]) > 0
        ]


def on_one_line(name: str) -> str:
    """Returns a class's name as lists of names, and XML, can hold it."""
    return " ".join(re.sub(r"[\x00-\x1f]", " ", name).split())


def class_list(names: Iterable[str]) -> str:
    """Returns the text of a file with a class's name on each line."""
    return "".join(f"{on_one_line(name)}\n" for name in names)


def write_label_file(path: Path, text: str) -> None:
    """Writes a file directly, since the whole data set is renamed into place at the end."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
