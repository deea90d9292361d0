"""YOLO's text files: a line for each box or polygon, in fractions of the image's sides."""

import dataclasses
import functools
import logging
import re
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from zoo import limits
from zoo.config import yaml_files
from zoo.data import rle
from zoo.data.objects import Entry, Objects
from zoo.data.readers.class_lists import CLASS_FILES, find_class_list
from zoo.data.readers.finding import entries, spellings
from zoo.data.readers.images import upright_size
from zoo.data.readers.pairing import (
    LabelKind,
    Pair,
    Place,
    find_places,
    parts_of,
    plain_name,
    without_suffix,
)
from zoo.data.records import Listing, Record
from zoo.errors import UserError, first_few
from zoo.files import read_lines, read_text

_log = logging.getLogger(__name__)

_SPLITS = ("train", "val", "valid", "validation", "test")
_FARTHEST = 2.0  # Tools let a box reach over the edge. Beyond this, it is in pixels.
_MOST_CLASSES = 100_000


def _is_label_file(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and path.name not in CLASS_FILES


_TEXT = LabelKind(_is_label_file, _is_label_file)


@dataclasses.dataclass(frozen=True)
class YoloObjects:
    """`description` is Ultralytics' YAML file. Without one, the folders tell the splits."""

    root: Path
    places: dict[str, Place]
    description: Path | None
    given_names: list[str] | None
    name = "YOLO"

    @classmethod
    def recognise(cls, root: Path, names: list[str] | None) -> "YoloObjects | None":
        """`names` are those of the classes from 0."""
        found = [
            path
            for path in entries(root)
            if path.suffix.lower() in (".yaml", ".yml") and path.is_file() and _has_names(path)
        ]
        found = [path for path in found if path.stem in ("data", "dataset")] or found
        if len(found) > 1:
            raise UserError(f"{first_few(map(str, found))} each describe a data set. Keep one.")
        places = find_places(root, _TEXT)
        return cls(root, places, [*found, None][0], names) if found or places else None

    @property
    def parts(self) -> list[str]:
        return parts_of(self.root, self.places.values())

    def splits(self) -> list[str]:
        """A split that the YAML names, but the export lacks, is as good as absent."""
        return list(self._listed or self.places)

    def class_names(self) -> None:
        """The listing has them."""

    def listing(self, split: str, masks: bool) -> Listing:
        pairs, notes = self._pairs(split)
        names, records = self._names(), []
        for name, image, path in pairs:
            try:
                size = upright_size(image)
                shapes = self._shapes(path, size, len(names), masks) if path else {}
            except UserError as error:
                records.append(
                    Record(name, image, objects=Objects.of(path or image, []), errors=(str(error),))
                )
                continue
            found = [
                Entry(f"line {number}", [*points.min(0), *points.max(0)], label)
                for number, (label, points) in shapes.items()
            ]
            read = functools.partial(self._masks, path, size) if masks else None
            records.append(
                Record(name, image, objects=Objects.of(path or image, found, size, read))
            )
        if bare := [pair.name for pair in pairs if pair.labels is None]:
            notes.append(
                f"{len(bare)} of {len(pairs)} images in the split {split} have no label file, and "
                f"count as background: {first_few(bare)}."
            )
        if not names:
            seen = (each.objects.classes.max(initial=0) for each in records if each.objects)
            names = [f"class_{label}" for label in range(max(seen, default=0) + 1)]
        return Listing(records, {name: label for label, name in enumerate(names)}, notes)

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        if self.description is None:
            return {}
        if not isinstance(content := yaml_files.read(self.description), dict):
            raise UserError(f"{self.description} must hold names, train and val. Correct it.")
        return {str(key).lower(): value for key, value in content.items()}

    @functools.cached_property
    def _listed(self) -> dict[str, list[Path]]:
        """The folders or list files of each split."""
        listed: dict[str, list[Path]] = {}
        for split in filter(self._settings.get, _SPLITS):
            value = self._settings[split]
            written = [str(each) for each in (value if isinstance(value, list) else [value])]
            paths = [self._locate(each) for each in written]
            # Cut short, two different paths can end at the same place.
            is_lost = None in paths or (
                paths == listed.get("train") and value != self._settings["train"]
            )
            if not is_lost:
                listed[split] = list(filter(None, paths))
            elif split == "train" or (split != "test" and spellings("val", self.places)):
                raise UserError(
                    f"{self.description} has its {split} images in {first_few(written)}, which is "
                    f"not in {self.root}. Correct the path."
                )
            elif split != "test":
                _log.warning("%s names %s, which is missing.", self.description, first_few(written))
        return listed

    def _locate(self, written: str) -> Path | None:
        """Paths are often those of the machine that exported them, so their heads may go."""
        parts = PurePosixPath(written.replace("\\", "/")).parts
        tails = [Path(*parts[start:]) for start in range(len(parts))] or [Path()]
        near = [
            self.root / tail for tail in tails if not tail.is_absolute() and ".." not in tail.parts
        ]
        as_written = [
            self.root / str(self._settings.get("path") or "") / tails[0],
            self.root / tails[0],
        ]
        return next(filter(_exists, [*near[:-1], *as_written, *near[-1:]]), None)

    def _pairs(self, split: str) -> tuple[list[Pair], list[str]]:
        if not self._listed:
            return self.places[split].pairs()
        pairs: list[Pair] = []
        notes: list[str] = []
        for path in self._listed[split]:
            if path.is_dir():
                paired = (each.labels for each in self.places.values() if each.images == path)
                labels = next(filter(Path.is_dir, [_labels_of(path), *paired, path]))
                own, note = Place(path, labels, _TEXT).pairs()
                pairs, notes = pairs + own, notes + note
                continue
            for line in read_lines(path):
                image = self._locate(line) or path.parent / line
                texts = (
                    each.with_suffix(".txt") for each in (_labels_of(image), image) if each.name
                )
                name = without_suffix(plain_name(image.name))
                pairs.append(Pair(name, image, next(filter(_exists, texts), None)))
        return pairs, notes

    def _names(self) -> list[str]:
        """`--class_names` renames the classes, unless it only reorders the data's own."""
        own = self._settings.get("names")
        if isinstance(own, dict):
            by_id = {str(key): name for key, name in own.items()}
            own = [by_id.get(str(label)) for label in range(len(own))]
        if self.description is None:
            near = [self.root, *(each.labels for each in self.places.values())]
            listed = find_class_list(near) or find_class_list([self.root.parent])
            own = listed.names if listed else []
        elif not (isinstance(own, list) and all(isinstance(n, str | int | float) for n in own)):
            raise UserError(
                f"In {self.description}, names must list the classes from 0. Correct it."
            )
        names = [str(each) for each in own]
        if self.given_names and not (names and set(names) <= set(self.given_names)):
            for label, name in enumerate(self.given_names):
                if name in names and names.index(name) != label:
                    raise UserError(
                        f"--class_names would call class {label} {name}, the data's name for class "
                        f"{names.index(name)}. To reorder the classes, give all of {names}."
                    )
            names = self.given_names
        if len(set(names)) < len(names):
            raise UserError(f"The classes of {self.root} must all differ. Got {names}.")
        return names

    def _shapes(
        self, path: Path, size: tuple[int, int], classes: int, masks: bool
    ) -> dict[int, tuple[int, np.ndarray]]:
        """By line number, the class and the corners, `[N, 2]` as x, y in pixels."""
        shapes = {}
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if not line.strip():
                continue
            try:
                label, points = _parse(line, classes, masks, "kpt_shape" in self._settings)
            except ValueError as error:
                raise UserError(f"{path}, line {number}: {error}.") from None
            shapes[number] = label, points * size[::-1]
        return shapes

    def _masks(self, path: Path | None, size: tuple[int, int]) -> list[rle.Rle]:
        shapes = self._shapes(path, size, 0, masks=True) if path else {}
        return [rle.from_polygons([points.ravel().tolist()], size) for _, points in shapes.values()]


def _parse(line: str, classes: int, masks: bool, has_keypoints: bool) -> tuple[int, np.ndarray]:
    try:
        label, *numbers = map(float, line.split()[: 5 if has_keypoints else None])
    except ValueError:
        raise ValueError("expected numbers apart by spaces, with points for decimals") from None
    if not (label.is_integer() and 0 <= label < (classes or _MOST_CLASSES)):
        known = f"0 to {classes - 1}" if classes else "whole numbers from 0"
        raise ValueError(f"the class is {label:g}, and the classes are {known}. Correct either")
    if len(numbers) < 4 or len(numbers) % 2:
        raise ValueError(
            f"expected a class and 4 numbers, or a polygon's x y pairs; got {len(numbers)} numbers"
        )
    points = np.reshape(numbers, (-1, 2))
    if not (np.abs(points) <= _FARTHEST).all():
        raise ValueError("coordinates must be fractions of the image's sides, and not pixels")
    if len(points) > 2:
        return int(label), points
    if masks:
        raise ValueError("this is a box, and masks need polygons. For boxes, use FasterRCNN")
    centre, sides = points
    return int(label), centre + np.outer([-0.5, 0.5], np.maximum(sides, 0))


def _labels_of(images: Path) -> Path:
    """With the last folder that is called images renamed."""
    parts = list(images.parts)
    places = [index for index, part in enumerate(parts) if part.lower() == "images"]
    for index in places[-1:]:
        parts[index] = "labels"
    return Path(*parts)


def _has_names(path: Path) -> bool:
    """Before decoding, so that some other YAML file cannot stop a run."""
    limits.require_size(path, limits.YAML_BYTES)
    return bool(re.search(rb"(^|[\r\n])\W{0,9}names", path.read_bytes().replace(b"\0", b"")))


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # A name that is too long, say.
        return False
