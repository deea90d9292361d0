"""Lists folders of images without label files: by class, as pairs, or as two domains."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, Half, is_image
from zoo.data.readers.layout.finding import files_below
from zoo.data.records import Record
from zoo.errors import UserError


def by_class(folder: Path, class_names: list[str]) -> list[Record]:
    """Lists the images in each class's subfolder, or all images if there are no `class_names`."""
    if not class_names:
        return [Record(_name(path, folder), path) for path in images_below(folder)]
    return [
        Record(_name(path, folder), path, label=label)
        for label, name in enumerate(class_names)
        for path in images_below(folder / name)
    ]


def side_by_side(folder: Path, reverse: bool) -> list[Record]:
    """Lists pairs whose left half is the source, or with `reverse` whose right half is."""
    return [
        Record(_name(path, folder), Half(path, not reverse), source=Half(path, reverse))
        for path in images_below(folder)
    ]


def paired_up(sources: Sequence[Record], targets: Sequence[Record], count: int) -> list[Record]:
    """Makes `count` pairs from two domains. A domain that has too few images repeats."""
    pairs = zip(itertools.cycle(sources), itertools.cycle(targets), strict=False)
    return [
        Record(f"{source.name}_{target.name}", target.image, source=source.image)
        for source, target in itertools.islice(pairs, count)
    ]


def images_below(folder: Path) -> list[Path]:
    if not (paths := list(filter(is_image, files_below(folder)))):
        state = f"has no image ({' '.join(IMAGE_SUFFIXES)})" if folder.is_dir() else "is missing"
        raise UserError(f"The folder {folder} {state}. Check --data_dir.")
    return paths


def _name(path: Path, folder: Path) -> str:
    return "_".join(path.relative_to(folder).parts)
