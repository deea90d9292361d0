"""Reads a YOLO data set: pairs each split's images with their text files, and names the classes."""

import collections
import dataclasses
import functools
import itertools
from pathlib import Path
from typing import Any

import numpy as np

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
from zoo.data.readers.objects.shapes import box_around, is_rotated_box, rectangle
from zoo.data.readers.objects.yolo_lines import has_words, is_yolo, read_shapes
from zoo.data.readers.objects.yolo_yaml import (
    DataYaml,
    description_above,
    description_in,
    exists,
)
from zoo.data.readers.tables import has_image_suffix
from zoo.data.records import Listing, Record, unreadable_objects
from zoo.errors import UserError, counted, first_few
from zoo.files import read_lines

_MAX_UNUSED = 1000
_ROTATED = "rotated"


def _is_label_file(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and path.name.lower() not in CLASS_FILES


TEXT_FILES = LabelKind(_is_label_file, _is_label_file)


def _is_other_text(split_files: dict[str, SplitFiles]) -> bool:
    """Tells whether the text files are prose or another format, and none is YOLO's."""
    paths = (path for files in split_files.values() for path in files_below(files.labels))
    first = list(itertools.islice(filter(_is_label_file, paths), 50))
    return any(map(has_words, first)) and not any(map(is_yolo, first))


@dataclasses.dataclass(frozen=True)
class YoloObjects(PairedReader):
    """Reads YOLO labels. The splits come from the YAML `description`, or else from folders."""

    description: DataYaml | None
    user_names: list[str] | None
    follows_description: bool = True
    name = "YOLO"

    @classmethod
    def recognise(cls, root: Path, names: list[str] | None) -> "YoloObjects | None":
        """Finds YOLO labels in `root`. `names` are the names of the classes, from 0."""
        description, split_files = description_in(root), find_split_files(root, TEXT_FILES)
        is_found = (description or split_files) and not _is_other_text(split_files)
        if is_found and not description and (above := description_above(root)):
            return cls(root, split_files, above, names, follows_description=False)
        return cls(root, split_files, description, names) if is_found else None

    @classmethod
    def of_split_files(
        cls, root: Path, split_files: dict[str, SplitFiles], names: list[str] | None
    ) -> "YoloObjects":
        """Reads files that patterns have paired. A YAML file then gives only the class names."""
        description = description_in(root) or description_above(root)
        return cls(root, split_files, description, names, follows_description=False)

    def require_pairs(self) -> None:
        if not (self.description and self.listed_paths):
            super().require_pairs()
        elif not any(pair.labels for split in self.listed_paths for pair in self._pairs(split)[0]):
            raise NoDataError(f"No image that {self.description.path} names has a file in labels/.")

    def splits(self) -> list[str]:
        """Returns the splits that exist, whether or not the YAML names them."""
        return [*self.listed_paths, *self._unlisted]

    def implied_splits(self) -> list[str]:
        return list(self._unlisted) if self.listed_paths else super().implied_splits()

    def class_names(self) -> None:
        """Returns None, since the listing has the names."""

    def listing(self, split: str, masks: bool) -> Listing:
        pairs, notes = self._pairs(split)
        if self.description and not pairs and split in self.listed_paths:
            raise UserError(
                f"{first_few(map(str, self.listed_paths[split]))} leads to no image. Correct it, "
                f"or remove the line for {split} from {self.description.path}."
            )
        names, records = self._names(), []
        extras: collections.Counter[str] = collections.Counter()
        for name, image, path, _ in pairs:
            try:
                objects = self._objects(path, upright_size(image), len(names), masks, extras)
            except UserError as error:
                records.append(unreadable_objects(name, image, path or image, error))
                continue
            objects = dataclasses.replace(objects, source=str(path or image))
            records.append(Record(name, image, objects=objects))
        rotated = extras.pop(_ROTATED, 0)
        if bare := [pair.name for pair in pairs if pair.labels is None]:
            notes.append(
                f"The split {split} has no label file for {len(bare)} of {len(pairs)} images. Such "
                f"images count as background: {first_few(bare)}."
            )
        notes += [
            f"The split {split} has {counted(n, 'line')} {text}" for text, n in extras.items()
        ]
        if self.description and split == "train" and (strays := self._in_no_list(pairs)):
            notes.append(
                f"Leaving out {counted(len(strays), 'labelled image')} that no list of "
                f"{self.description.path} names: {first_few(strays)}. Add them to a list."
            )
        if self.description is None and (listed := self._class_list):
            notes += listed.notes
        names = names or _numbered_names(records)
        return Listing(records, {name: label for label, name in enumerate(names)}, notes, rotated)

    @property
    def _settings(self) -> dict[str, Any]:
        return self.description.settings if self.description else {}

    @functools.cached_property
    def listed_paths(self) -> dict[str, list[Path]]:
        """The folders or list files of each split."""
        if not (self.description and self.follows_description):
            return {}
        return self.description.listed_paths(bool(spellings("val", self.split_files)))

    @functools.cached_property
    def _unlisted(self) -> dict[str, SplitFiles]:
        """The splits that have folders of their own, and that the YAML does not name."""
        if not (self.description and self.listed_paths):
            return self.split_files
        listed = [path.resolve() for paths in self.listed_paths.values() for path in paths]
        kinds = {None, *map(kind_of, self.listed_paths)}
        inner = [find_split_files(base, TEXT_FILES) for base in self.description.bases[:1]]
        return {
            name: files
            for split_files in (*inner, self.split_files)
            for name, files in split_files.items()
            if kind_of(name) not in kinds
            and not any(files.images.resolve().is_relative_to(path) for path in listed)
        }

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
        assert self.description is not None  # Only it names lists.
        pairs, deleted = [], []
        for line in read_lines(path):
            image = self.description.locate(line) or path.parent / line
            texts = (file.with_suffix(".txt") for file in (_labels_of(image), image) if file.name)
            labels = next(filter(exists, texts), None)
            # Any other line that leads nowhere is damaged, and is reported as a missing image.
            is_path = has_image_suffix(line) and exists(image.parent)
            if is_path and not (labels or exists(image)):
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
            if exists(_labels_of(path).with_suffix(".txt"))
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
                f"In {self.description.path}, names must list the classes from 0. Correct it."
            )
        names = [str(name) for name in own]
        count = self._settings.get("nc") or len(names)
        if self.description and str(count) != str(len(names)):
            raise UserError(
                f"{self.description.path} has nc: {count} and {len(names)} names, so the ids may "
                "have the wrong names. Make the two agree."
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

    def _objects(
        self,
        path: Path | None,
        size: tuple[int, int],
        classes: int,
        masks: bool,
        extras: collections.Counter[str],
    ) -> Objects:
        """Reads one file, and counts what is remarkable about its lines in `extras`."""
        shapes = read_shapes(path, size, classes, masks, "kpt_shape" in self._settings, extras)
        entries = [
            Entry(f"line {number}", box_around([points]), label)
            for number, (label, points) in shapes.items()
        ]
        extras[_ROTATED] += sum(is_rotated_box(points) for _, points in shapes.values())
        has_polygons = any(len(points) > 2 for _, points in shapes.values())
        # Polygons are read again when they are needed, since those of COCO take gigabytes.
        return dataclasses.replace(
            Objects.of(path, entries, size),
            masks=functools.partial(self._masks, path, size) if masks else None,
            outlines=functools.partial(self._outlines, path, size) if has_polygons else None,
        )

    def _outlines(self, path: Path | None, size: tuple[int, int]) -> list[np.ndarray]:
        has_keypoints = "kpt_shape" in self._settings
        shapes = read_shapes(path, size, 0, False, has_keypoints, collections.Counter()).values()
        return [e if len(e) > 2 else rectangle(e.ravel().tolist(), 0) for _, e in shapes]

    def _masks(self, path: Path | None, size: tuple[int, int]) -> list[rle.Rle]:
        return [rle.from_polygons([e.ravel().tolist()], size) for e in self._outlines(path, size)]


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


def _labels_of(images: Path) -> Path:
    """Replaces the last folder called `images` in a path by `labels`."""
    parts = list(images.parts)
    indices = [index for index, part in enumerate(parts) if part.lower() == "images"]
    for index in indices[-1:]:
        parts[index] = "labels"
    return Path(*parts)
