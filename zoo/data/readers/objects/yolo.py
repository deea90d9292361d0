"""YOLO's text files: a line for each box or polygon, in fractions of the image's sides."""

import collections
import dataclasses
import functools
import itertools
import logging
import re
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from zoo import limits
from zoo.config import yaml_files
from zoo.data import rle
from zoo.data.objects import Entry, Objects
from zoo.data.readers.classes.class_lists import CLASS_FILES, ClassList, find_class_list
from zoo.data.readers.images.decoder import upright_size
from zoo.data.readers.layout.finding import NoDataError, entries, files_below, spellings
from zoo.data.readers.layout.pairing import (
    LabelKind,
    Pair,
    Place,
    find_places,
    parts_of,
    without_suffix,
)
from zoo.data.readers.layout.patterns import plain_name
from zoo.data.records import Listing, Record, unreadable_objects
from zoo.errors import UserError, first_few
from zoo.files import read_lines, read_start, read_text

_log = logging.getLogger(__name__)

_SPLITS = ("train", "val", "valid", "validation", "test")
_FARTHEST = 2.0  # Tools let a box reach over the edge. Beyond this, it is in pixels.
_SNIFFED = 1000
_MOST_CLASSES, _MOST_UNUSED = 100_000, 1000


def _is_label_file(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and path.name not in CLASS_FILES


TEXT_FILES = LabelKind(_is_label_file, _is_label_file)


def is_yolo(path: Path) -> bool:
    """Whether its first line is of five numbers or more."""
    return bool(re.match(r"\s*[-\d.e+]+([ \t]+[-\d.,e+]+){4}", read_start(path, _SNIFFED), re.I))


def _is_other_text(places: dict[str, Place]) -> bool:
    """Prose, or another format: files with words, and none that is YOLO's."""
    paths = (path for each in places.values() for path in files_below(each.labels))
    first = list(itertools.islice(filter(_is_label_file, paths), 50))
    has_words = any(re.search("[a-df-z]{2}", read_start(each, _SNIFFED), re.I) for each in first)
    return has_words and not any(map(is_yolo, first))


@dataclasses.dataclass(frozen=True)
class YoloObjects:
    """`description` is Ultralytics' YAML file. Without one, the folders tell the splits."""

    root: Path
    places: dict[str, Place]
    description: Path | None
    given_names: list[str] | None
    follows_description: bool = True
    name = "YOLO"

    @classmethod
    def recognise(cls, root: Path, names: list[str] | None) -> "YoloObjects | None":
        """`names` are those of the classes from 0."""
        description, places = _description_in(root), find_places(root, TEXT_FILES)
        is_found = (description or places) and not _is_other_text(places)
        return cls(root, places, description, names) if is_found else None

    @classmethod
    def of_places(
        cls, root: Path, places: dict[str, Place], names: list[str] | None
    ) -> "YoloObjects":
        """Any YAML then gives the names alone."""
        return cls(root, places, _description_in(root), names, follows_description=False)

    @property
    def parts(self) -> list[str]:
        return parts_of(self.root, self.places.values())

    def paired_places(self) -> list[Place]:
        """Raises if the YAML leads to no label file at all, as when they are of another format."""
        if not self._listed:
            return list(self.places.values())[:1]
        if not any(pair.labels for split in self._listed for pair in self._pairs(split)[0]):
            raise NoDataError(f"No image that {self.description} names has a file in labels/.")
        return []

    def splits(self) -> list[str]:
        """A split that the YAML names, but the export lacks, is as good as absent."""
        return list(self._listed or self.places)

    def class_names(self) -> None:
        """The listing has them."""

    def listing(self, split: str, masks: bool) -> Listing:
        pairs, notes = self._pairs(split)
        names, records = self._names(), []
        odd: collections.Counter[str] = collections.Counter()
        for name, image, path, _ in pairs:
            try:
                size = upright_size(image)
                shapes = self._shapes(path, size, len(names), masks, odd) if path else {}
            except UserError as error:
                records.append(unreadable_objects(name, image, path or image, error))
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
        notes += [f"{count} lines in the split {split} {text}" for text, count in odd.items()]
        if self.description is None and (listed := self._class_list):
            notes += listed.notes
        names = names or _numbered_names(records)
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
        for split in filter(self._settings.get, _SPLITS * self.follows_description):
            value = self._settings[split]
            written = [str(each) for each in (value if isinstance(value, list) else [value])]
            paths = [self._locate(each) for each in written]
            # Cut short, two different paths can end at the same place.
            is_lost = (
                None in paths
                or len(set(paths)) < len(set(written))
                or (paths == listed.get("train") and value != self._settings["train"])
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
        """As written if that exists. Else it is another machine's, and its head may go."""
        parts = PurePosixPath(written.replace("\\", "/")).parts
        tails = [Path(*parts[start:]) for start in range(len(parts))] or [Path()]
        near = [
            self.root / tail for tail in tails if not tail.is_absolute() and ".." not in tail.parts
        ]
        as_written = [
            self.root / str(self._settings.get("path") or "") / tails[0],
            self.root / tails[0],
        ]
        found = next(filter(_exists, [*as_written, *near]), None)
        return found.resolve() if found and ".." in found.parts else found

    def _pairs(self, split: str) -> tuple[list[Pair], list[str]]:
        if not self._listed:
            return self.places[split].pairs()
        pairs: list[Pair] = []
        notes: list[str] = []
        for path in self._listed[split]:
            if path.is_dir():
                paired = (each.labels for each in self.places.values() if each.images == path)
                renamed = {_labels_of(path)} - {path}
                labels = next(filter(Path.is_dir, [*renamed, *paired, path]))
                own, note = Place(path, labels, TEXT_FILES).pairs()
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

    @functools.cached_property
    def _class_list(self) -> ClassList | None:
        near = [self.root, *(each.labels for each in self.places.values())]
        return find_class_list(near) or find_class_list([self.root.parent])

    def _names(self) -> list[str]:
        """`--class_names` renames the classes, unless it only reorders the data's own."""
        own = self._settings.get("names")
        if isinstance(own, dict):
            by_id = {str(key): name for key, name in own.items()}
            own = [by_id.get(str(label)) for label in range(len(own))]
        if self.description is None:
            own = self._class_list.names if self._class_list else []
        elif not (isinstance(own, list) and all(isinstance(n, str | int | float) for n in own)):
            raise UserError(
                f"In {self.description}, names must list the classes from 0. Correct it."
            )
        names = [str(each) for each in own]
        if str(count := self._settings.get("nc") or len(names)) != str(len(names)):
            raise UserError(
                f"{self.description} has nc: {count} and {len(names)} names, so the ids may have "
                "the wrong names. Make the two agree."
            )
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
        self,
        path: Path,
        size: tuple[int, int],
        classes: int,
        masks: bool,
        odd: collections.Counter[str],
    ) -> dict[int, tuple[int, np.ndarray]]:
        """By line number, the class and the corners, `[N, 2]` as x, y in pixels.

        Counts in `odd` what it leaves out.
        """
        shapes = {}
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if not line.strip():
                continue
            try:
                label, numbers = _numbers(line, classes)
                kept, remark = _without_extras(numbers, "kpt_shape" in self._settings)
                points = _points(kept, masks)
                odd.update([remark] if remark else [])
            except ValueError as error:
                raise UserError(f"{path}, line {number}: {error}.") from None
            shapes[number] = label, points * size[::-1]
        return shapes

    def _masks(self, path: Path | None, size: tuple[int, int]) -> list[rle.Rle]:
        shapes = self._shapes(path, size, 0, True, collections.Counter()) if path else {}
        return [rle.from_polygons([points.ravel().tolist()], size) for _, points in shapes.values()]


def _description_in(root: Path) -> Path | None:
    found = [
        path
        for path in entries(root)
        if path.suffix.lower() in (".yaml", ".yml") and path.is_file() and _has_names(path)
    ]
    found = [path for path in found if path.stem in ("data", "dataset")] or found
    if len(found) > 1:
        raise UserError(f"{first_few(map(str, found))} each describe a data set. Keep one.")
    return next(iter(found), None)


def _numbered_names(records: list[Record]) -> list[str]:
    sources = {
        n: r.objects.source for r in records if r.objects for n in r.objects.classes.tolist()
    }
    if (highest := max(sources, default=0)) > 4 * len(sources) + _MOST_UNUSED:
        raise UserError(
            f"{sources[highest]} has the class {highest}, and only {len(sources)} classes occur. "
            "Correct it, or name all the classes in classes.txt."
        )
    return [f"class_{label}" for label in range(highest + 1)]


def _numbers(line: str, classes: int) -> tuple[int, np.ndarray]:
    try:
        label, *numbers = map(float, line.split())
    except ValueError:
        raise ValueError("expected numbers apart by spaces, with points for decimals") from None
    if not (label.is_integer() and 0 <= label < (classes or _MOST_CLASSES)):
        known = f"0 to {classes - 1}" if classes else "whole numbers from 0"
        raise ValueError(f"the class is {label:g}, and the classes are {known}. Correct either")
    return int(label), np.array(numbers)


def _without_extras(numbers: np.ndarray, has_keypoints: bool) -> tuple[np.ndarray, str | None]:
    """A box or a polygon, and words for what else the line has."""
    box, rest = numbers[:4], numbers[4:]
    if len(rest) > 1 and (has_keypoints or _are_keypoints(box, rest)):
        return box, "have keypoints, which no model here learns. Their boxes are used."
    if len(numbers) > 4 and len(numbers) % 2 and 0 <= numbers[-1] <= 1:
        return numbers[:-1], "end in a confidence, which is not used. Check such model-made labels."
    return numbers, None


def _are_keypoints(box: np.ndarray, rest: np.ndarray) -> bool:
    """Each is x, y and a visibility of 0, 1 or 2; or many of x and y alone, all within the box."""
    if len(rest) % 3 == 0 and np.isin(rest[2::3], (0, 1, 2)).all():
        return bool(len(rest) % 2 or (rest[2::3] == 2).any() or len(rest) > 12)
    if len(rest) % 2 or len(rest) < 8:
        return False
    points = rest.reshape(-1, 2)
    points = points[points.any(axis=1)]  # Those that were not labelled are 0.
    if len(points) < 4 or (np.abs(points - box[:2]) > 0.51 * box[2:]).any():
        return False
    # As a polygon's second corner, the box's sides would be a far leap from the others.
    return bool(np.linalg.norm(points - box[2:], axis=1).min() > np.ptp(points, axis=0).max())


def _points(numbers: np.ndarray, masks: bool) -> np.ndarray:
    if len(numbers) < 4 or len(numbers) % 2:
        raise ValueError(
            f"expected a class and 4 numbers, or a polygon's x y pairs; got {len(numbers)} numbers"
        )
    points = np.reshape(numbers, (-1, 2))
    if not (np.abs(points) <= _FARTHEST).all():
        raise ValueError("coordinates must be fractions of the image's sides, and not pixels")
    if len(points) > 2:
        return points
    if masks:
        raise ValueError("this is a box, and masks need polygons. For boxes, use FasterRCNN")
    centre, sides = points
    return centre + np.outer([-0.5, 0.5], np.maximum(sides, 0))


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
