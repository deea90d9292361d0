"""Reads YOLO's text files: a line for each box or polygon, in fractions of the image's sides."""

import collections
import contextlib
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
from zoo.data.readers.images.decoder import is_image, upright_size
from zoo.data.readers.layout.finding import NoDataError, entries, files_below, spellings, subfolders
from zoo.data.readers.layout.pairing import (
    LabelKind,
    Pair,
    PairedReader,
    SplitFiles,
    find_split_files,
    whole_above,
    without_suffix,
)
from zoo.data.readers.layout.patterns import plain_name
from zoo.data.readers.layout.split_names import kind_of
from zoo.data.readers.objects.shapes import box_around
from zoo.data.readers.tables import has_image_suffix
from zoo.data.records import Listing, Record, unreadable_objects
from zoo.errors import UserError, counted, first_few
from zoo.files import read_lines, read_start, read_text

_log = logging.getLogger(__name__)

_SPLITS = ("train", "val", "valid", "validation", "test")
_MAX_FRACTION = 2.0  # Tools let a box reach over the edge. Beyond this, it is in pixels.
_SNIFFED_BYTES = 1000
_DECIMAL_COMMAS = re.compile(r"\d+(,0+)?([\s;]+[-+]?\d+(,\d+)?(e[-+]?\d+)?){4,}", re.I)
_MAX_CLASSES, _MAX_UNUSED = 100_000, 1000


def _is_label_file(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and path.name.lower() not in CLASS_FILES


TEXT_FILES = LabelKind(_is_label_file, _is_label_file)


def is_yolo(path: Path) -> bool:
    """Tells whether a file's first line has five numbers or more."""
    start = read_start(path, _SNIFFED_BYTES)
    return bool(re.match(r"\s*[-\d.e+]+([ \t,;]+[-\d.e+]+){4}", start, re.I))


def _is_other_text(split_files: dict[str, SplitFiles]) -> bool:
    """Tells whether the text files are prose or another format, and none is YOLO's."""
    paths = (path for files in split_files.values() for path in files_below(files.labels))
    first = list(itertools.islice(filter(_is_label_file, paths), 50))
    has_words = any(
        re.search("[a-df-z]{2}", read_start(path, _SNIFFED_BYTES), re.I) for path in first
    )
    return has_words and not any(map(is_yolo, first))


@dataclasses.dataclass(frozen=True)
class YoloObjects(PairedReader):
    """Reads YOLO labels. The splits come from the YAML `description`, or else from folders."""

    description: Path | None
    user_names: list[str] | None
    follows_description: bool = True
    name = "YOLO"

    @classmethod
    def recognise(cls, root: Path, names: list[str] | None) -> "YoloObjects | None":
        """Finds YOLO labels in `root`. `names` are the names of the classes, from 0."""
        description, split_files = _description_in(root), find_split_files(root, TEXT_FILES)
        is_found = (description or split_files) and not _is_other_text(split_files)
        if is_found and not description and (above := _description_above(root)):
            return cls(root, split_files, above, names, follows_description=False)
        return cls(root, split_files, description, names) if is_found else None

    @classmethod
    def of_split_files(
        cls, root: Path, split_files: dict[str, SplitFiles], names: list[str] | None
    ) -> "YoloObjects":
        """Reads files that patterns have paired. A YAML file then gives only the class names."""
        description = _description_in(root) or _description_above(root)
        return cls(root, split_files, description, names, follows_description=False)

    def require_pairs(self) -> None:
        if not self.listed_paths:
            super().require_pairs()
        elif not any(pair.labels for split in self.listed_paths for pair in self._pairs(split)[0]):
            raise NoDataError(f"No image that {self.description} names has a file in labels/.")

    def splits(self) -> list[str]:
        """Returns the splits that exist, whether or not the YAML names them."""
        return [*self.listed_paths, *self._unlisted]

    def implied_splits(self) -> list[str]:
        return list(self._unlisted) if self.listed_paths else super().implied_splits()

    def class_names(self) -> None:
        """Returns None, since the listing has the names."""

    def listing(self, split: str, masks: bool) -> Listing:
        pairs, notes = self._pairs(split)
        if not pairs and split in self.listed_paths:
            raise UserError(
                f"{first_few(map(str, self.listed_paths[split]))} leads to no image. Correct it, "
                f"or remove the line for {split} from {self.description}."
            )
        names, records = self._names(), []
        extras: collections.Counter[str] = collections.Counter()
        for name, image, path, _ in pairs:
            try:
                size = upright_size(image)
                shapes = self._shapes(path, size, len(names), masks, extras) if path else {}
            except UserError as error:
                records.append(unreadable_objects(name, image, path or image, error))
                continue
            entries = [
                Entry(f"line {number}", box_around([points]), label)
                for number, (label, points) in shapes.items()
            ]
            read = functools.partial(self._masks, path, size) if masks else None
            records.append(
                Record(name, image, objects=Objects.of(path or image, entries, size, read))
            )
        if bare := [pair.name for pair in pairs if pair.labels is None]:
            notes.append(
                f"The split {split} has no label file for {len(bare)} of {len(pairs)} images. Such "
                f"images count as background: {first_few(bare)}."
            )
        notes += [
            f"The split {split} has {counted(n, 'line')} {text}" for text, n in extras.items()
        ]
        if split == "train" and (strays := self._in_no_list(pairs)):
            notes.append(
                f"Leaving out {counted(len(strays), 'labelled image')} that no list of "
                f"{self.description} names: {first_few(strays)}. Add them to a list."
            )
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
    def listed_paths(self) -> dict[str, list[Path]]:
        """The folders or list files of each split."""
        listed: dict[str, list[Path]] = {}
        for split in filter(self._settings.get, _SPLITS * self.follows_description):
            value = self._settings[split]
            written = [str(path) for path in (value if isinstance(value, list) else [value])]
            paths = [self._locate(path) for path in written]
            # Cut short, two different paths can end at the same place.
            is_lost = (
                None in paths
                or len(set(paths)) < len(set(written))
                or (paths == listed.get("train") and value != self._settings["train"])
            )
            if not is_lost:
                listed[split] = list(filter(None, paths))
            elif split == "train" or (split != "test" and spellings("val", self.split_files)):
                raise UserError(
                    f"{self.description} has its {split} images in {first_few(written)}, which is "
                    f"not in {self.root}. Correct the path."
                )
            elif split != "test":
                _log.warning("%s names %s, which is missing.", self.description, first_few(written))
        return listed

    @functools.cached_property
    def _unlisted(self) -> dict[str, SplitFiles]:
        """The splits that have folders of their own, and that the YAML does not name."""
        if not self.listed_paths:
            return self.split_files
        listed = [path.resolve() for paths in self.listed_paths.values() for path in paths]
        kinds = {None, *map(kind_of, self.listed_paths)}
        inner = [find_split_files(base, TEXT_FILES) for base in self._bases[:1]]
        return {
            name: files
            for split_files in (*inner, self.split_files)
            for name, files in split_files.items()
            if kind_of(name) not in kinds
            and not any(files.images.resolve().is_relative_to(path) for path in listed)
        }

    @functools.cached_property
    def _bases(self) -> list[Path]:
        """The folders that the YAML's `path` may stand for, if it is of another machine."""
        ends = _tails(str(self._settings.get("path") or ""))
        return [path for path in _within(self.root, ends) if path != self.root and _exists(path)]

    def _locate(self, written: str) -> Path | None:
        """Finds a path from the YAML. If it does not exist, leading folders are dropped in turn."""
        tails = _tails(written)
        near = [
            p for tail in tails for base in (self.root, *self._bases) for p in _within(base, [tail])
        ]
        as_written = [
            self.root / str(self._settings.get("path") or "") / tails[0],
            self.root / tails[0],
        ]
        path = next(filter(_exists, [*as_written, *near]), None)
        return path.resolve() if path and ".." in path.parts else path

    def _pairs(self, split: str) -> tuple[list[Pair], list[str]]:
        if split not in self.listed_paths:
            return self._unlisted[split].pairs()
        pairs: list[Pair] = []
        notes: list[str] = []
        for path in self.listed_paths[split]:
            if path.is_dir():
                paired = (
                    files.labels for files in self.split_files.values() if files.images == path
                )
                renamed = {_labels_of(path)} - {path}
                labels = next(filter(Path.is_dir, [*renamed, *paired, path]))
                own, note = SplitFiles(path, labels, TEXT_FILES).pairs()
            else:
                own, note = self._pairs_in_list(path)
            pairs, notes = pairs + own, notes + note
        return pairs, notes

    def _pairs_in_list(self, path: Path) -> tuple[list[Pair], list[str]]:
        """Returns the images that a list names, and a warning about those that were deleted."""
        pairs, deleted = [], []
        for line in read_lines(path):
            image = self._locate(line) or path.parent / line
            texts = (file.with_suffix(".txt") for file in (_labels_of(image), image) if file.name)
            labels = next(filter(_exists, texts), None)
            # Any other line that leads nowhere is damaged, and is reported as a missing image.
            is_path = has_image_suffix(line) and _exists(image.parent)
            if is_path and not (labels or _exists(image)):
                deleted.append(line)
            else:
                pairs.append(Pair(without_suffix(plain_name(image.name)), image, labels))
        note = (
            f"Leaving out {counted(len(deleted), 'line')} of {path} with neither an image nor a "
            f"label file: {first_few(deleted)}."
        )
        return pairs, [note] * bool(deleted)

    def _in_no_list(self, training: list[Pair]) -> list[str]:
        """Returns the labelled images that lie beside listed `training` images, and in no split."""
        if all(path.is_dir() for path in self.listed_paths.get("train", [])):
            return []
        others = (self._pairs(split)[0] for split in self.listed_paths if split != "train")
        listed = {pair.image for pair in itertools.chain(training, *others)}
        folders = sorted({pair.image.parent for pair in training})
        unlisted = (path for folder in folders for path in entries(folder) if path not in listed)
        return [
            path.name
            for path in filter(is_image, unlisted)
            if _exists(_labels_of(path).with_suffix(".txt"))
        ]

    @functools.cached_property
    def _class_list(self) -> ClassList | None:
        near = [self.root, *(files.labels for files in self.split_files.values())]
        # A folder of several data sets may hold the list of another.
        is_flat = any(files.images == self.root for files in self.split_files.values())
        is_part = is_flat or len(subfolders(self.root.parent)) == 1
        above = [self.root.parent] if is_part else whole_above(self.root)
        return find_class_list(near) or find_class_list(above)

    def _names(self) -> list[str]:
        """Returns the class names. `--class_names` renames them, unless it only reorders them."""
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
        names = [str(name) for name in own]
        if str(count := self._settings.get("nc") or len(names)) != str(len(names)):
            raise UserError(
                f"{self.description} has nc: {count} and {len(names)} names, so the ids may have "
                "the wrong names. Make the two agree."
            )
        if self.user_names and not (names and set(names) <= set(self.user_names)):
            ids = {name: label for label, name in enumerate(names)}
            for label, name in enumerate(self.user_names):
                if ids.get(name, label) != label:
                    raise UserError(
                        f"--class_names would call class {label} {name}, the data's name for class "
                        f"{ids[name]}. To reorder the classes, give all of {names}."
                    )
            names = self.user_names
        if len(set(names)) < len(names):
            raise UserError(f"The classes of {self.root} must all differ. Got {names}.")
        return names

    def _shapes(
        self,
        path: Path,
        size: tuple[int, int],
        classes: int,
        masks: bool,
        extras: collections.Counter[str],
    ) -> dict[int, tuple[int, np.ndarray]]:
        """Returns each line's class and corners, `[N, 2]` as x, y in pixels, by line number.

        It counts the lines that have keypoints or a confidence in `extras`, by their warning.
        """
        shapes = {}
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if not line.strip():
                continue
            try:
                label, numbers = _numbers(line, classes)
                kept, remark = _without_extras(numbers, "kpt_shape" in self._settings)
                points = _points(kept, masks)
                extras.update([remark] if remark else [])
                if _has_decimal_commas(line):
                    extras["with commas that are read as decimal points."] += 1
            except ValueError as error:
                raise UserError(f"{path}, line {number}: {error}.") from None
            shapes[number] = label, points * size[::-1]
        return shapes

    def _masks(self, path: Path | None, size: tuple[int, int]) -> list[rle.Rle]:
        shapes = self._shapes(path, size, 0, True, collections.Counter()) if path else {}
        return [rle.from_polygons([points.ravel().tolist()], size) for _, points in shapes.values()]


def _description_in(root: Path) -> Path | None:
    paths = [
        path
        for path in entries(root)
        if path.suffix.lower() in (".yaml", ".yml") and path.is_file() and _has_names(path)
    ]
    paths = [path for path in paths if path.stem in ("data", "dataset")] or paths
    if len(paths) > 1:
        raise UserError(f"{first_few(map(str, paths))} each describe a data set. Keep one.")
    return next(iter(paths), None)


def _description_above(root: Path) -> Path | None:
    """Returns the YAML of the data set of which `root` is one split."""
    folder = root.absolute()
    parent = folder.parent
    with contextlib.suppress(UserError):  # What else lies above the data is not our concern.
        if description := _description_in(parent):
            listed = YoloObjects(parent, {}, description, None).listed_paths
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


def _numbered_names(records: list[Record]) -> list[str]:
    sources = {
        n: r.objects.source for r in records if r.objects for n in r.objects.classes.tolist()
    }
    if (highest := max(sources, default=0)) > 4 * len(sources) + _MAX_UNUSED:
        raise UserError(
            f"{sources[highest]} has the class {highest}, and only {len(sources)} classes occur. "
            "Correct it, or name all the classes in classes.txt."
        )
    return [f"class_{label}" for label in range(highest + 1)]


def _has_decimal_commas(line: str) -> bool:
    return "," in line and bool(_DECIMAL_COMMAS.fullmatch(line.strip()))


def _numbers(line: str, classes: int) -> tuple[int, np.ndarray]:
    """Returns a line's class and numbers. Spaces, commas or semicolons may stand between them."""
    line = line.replace(",", ".") if _has_decimal_commas(line) else line
    cells = re.split(r"\s*[,;]\s*|\s+", line.strip().rstrip(",;"))
    if "," in line and "." not in line and len(cells) > 5:
        raise ValueError(
            "its commas may be decimal points or stand between numbers. Write fractions of the "
            "image's sides, with points for decimals"
        )
    try:
        label, *numbers = map(float, cells)
    except ValueError:
        raise ValueError("expected numbers separated by spaces, with points for decimals") from None
    if not (label.is_integer() and 0 <= label < (classes or _MAX_CLASSES)):
        known = f"0 to {classes - 1}" if classes else "whole numbers from 0"
        raise ValueError(
            f"the class is {label:g}, and the classes are {known}. Correct the line or the names"
        )
    return int(label), np.array(numbers)


def _without_extras(numbers: np.ndarray, has_keypoints: bool) -> tuple[np.ndarray, str | None]:
    """Returns a line's box or polygon, and a warning about anything else that the line has."""
    box, rest = numbers[:4], numbers[4:]
    if len(rest) > 1 and (has_keypoints or _are_keypoints(box, rest)):
        return box, "with keypoints, which no model here learns. Only the boxes are used."
    if len(numbers) > 4 and len(numbers) % 2 and 0 <= numbers[-1] <= 1:
        return numbers[:-1], "with a confidence, which is not used. Check these model-made labels."
    return numbers, None


def _are_keypoints(box: np.ndarray, rest: np.ndarray) -> bool:
    """Tells whether `rest` is triples of x, y and visibility, or many x, y within the box."""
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
    if not (np.abs(points) <= _MAX_FRACTION).all():
        raise ValueError("coordinates must be fractions of the image's sides, and not pixels")
    if len(points) > 2:
        return points
    if masks:
        raise ValueError("this is a box, and masks need polygons. For boxes, use FasterRCNN")
    centre, sides = points
    return centre + np.outer([-0.5, 0.5], np.maximum(sides, 0))


def _labels_of(images: Path) -> Path:
    """Replaces the last folder called `images` in a path by `labels`."""
    parts = list(images.parts)
    indices = [index for index, part in enumerate(parts) if part.lower() == "images"]
    for index in indices[-1:]:
        parts[index] = "labels"
    return Path(*parts)


def _has_names(path: Path) -> bool:
    """Looks for `names` without parsing, so that an unrelated YAML file cannot stop a run."""
    limits.require_size(path, limits.YAML_BYTES)
    return bool(re.search(rb"(^|[\r\n])\W{0,9}names", path.read_bytes().replace(b"\0", b"")))


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # A name that is too long, say.
        return False
