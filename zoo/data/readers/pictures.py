"""Folders of images without labels in them: by class, in side-by-side pairs, or in two domains."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from zoo.data.readers.finding import entries, subfolders
from zoo.data.readers.images import IMAGE_SUFFIXES, Half, is_image_name
from zoo.data.records import Record
from zoo.errors import UserError


def by_class(folder: Path, class_names: list[str]) -> list[Record]:
    """With `class_names`, the images in those subfolders. Without, all that are in the folder."""
    if not class_names:
        return [Record(_name(path, folder), path) for path in images_below(folder)]
    return [
        Record(_name(path, folder), path, label=label)
        for label, name in enumerate(class_names)
        for path in images_below(folder / name)
    ]


def side_by_side(folder: Path, reverse: bool) -> list[Record]:
    """The left half is the source, or with `reverse` the right."""
    return [
        Record(_name(path, folder), Half(path, not reverse), source=Half(path, reverse))
        for path in images_below(folder)
    ]


def paired_up(sources: Sequence[Record], targets: Sequence[Record], count: int) -> list[Record]:
    """`count` records of two domains, in which a set that is too small repeats."""
    pairs = zip(itertools.cycle(sources), itertools.cycle(targets), strict=False)
    return [
        Record(f"{source.name}_{target.name}", target.image, source=source.image)
        for source, target in itertools.islice(pairs, count)
    ]


def images_below(folder: Path) -> list[Path]:
    """Passes over runs, whose own pictures would otherwise join the data."""

    def walk(place: Path) -> list[Path]:
        if place != folder and (place / "data_report.json").is_file():
            return []
        own = [path for path in entries(place) if is_image_name(path) and not path.is_dir()]
        return own + [path for each in subfolders(place) for path in walk(each)]

    if not (paths := walk(folder)):
        state = f"has no image ({' '.join(IMAGE_SUFFIXES)})" if folder.is_dir() else "is missing"
        raise UserError(f"The folder {folder} {state}. Check --data_dir.")
    return paths


def _name(path: Path, folder: Path) -> str:
    return "_".join(path.relative_to(folder).parts)
