"""Finds a labelling tool's exported files and their images, and divides them into splits."""

import collections
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from zoo.data.readers.exports.image_index import ImageIndex
from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.finding import entries, files_below, subfolders
from zoo.data.readers.layout.pairing import HOLDOUT, LABEL_WORDS, SPLIT, SPLIT_WORD, WHOLE
from zoo.data.readers.layout.patterns import below
from zoo.data.readers.objects import shapes
from zoo.data.readers.objects.shapes import Shape, Size
from zoo.data.records import Listing, Record, unreadable_objects
from zoo.errors import UserError, counted, first_few

_MAX_FILES = 20


class AnnotatedImage(NamedTuple):
    """Holds one image's shapes. `left_out` names its labels that are not shapes."""

    file_name: str
    shapes: Sequence[Shape]
    size: Size | None = None
    split: str | None = None
    left_out: Sequence[str] = ()


class ExportedFile(NamedTuple):
    """Holds one exported file. `class_names` are in its own order, if it lists them."""

    images: Sequence[AnnotatedImage]
    class_names: Sequence[str] = ()
    notes: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class ExportFormat:
    """Describes a tool's format. `fits` recognises a file by its content, and never raises."""

    name: str
    suffix: str
    fits: Callable[[Path], bool]
    read: Callable[[Path], ExportedFile]
    has_masks: bool = True


@dataclasses.dataclass(frozen=True)
class ExportedObjects:
    root: Path
    format: ExportFormat
    paths: Sequence[Path]
    parts = ()

    @classmethod
    def recognise(cls, root: Path, formats: Iterable[ExportFormat]) -> "ExportedObjects | None":
        """Finds exports in the root, in a folder of annotations, or in each split's folder."""
        if re.fullmatch(LABEL_WORDS, root.name, re.I) and not any(map(is_image, files_below(root))):
            return None
        inner = (
            e for e in subfolders(root) if re.fullmatch(f"{SPLIT}|{LABEL_WORDS}", e.name, re.I)
        )
        folders = [entries(folder) for folder in (root, *inner)]
        for export in formats:
            alike = ([p for p in paths if p.suffix.lower() == export.suffix] for paths in folders)
            promising = (paths for paths in alike if any(map(export.fits, paths[:_MAX_FILES])))
            if files := [path for paths in promising for path in paths if export.fits(path)]:
                return cls(root, export, files)
        return None

    @property
    def name(self) -> str:
        return self.format.name

    def splits(self) -> list[str]:
        return list(self._by_split)

    def class_names(self) -> list[str] | None:
        listed = (name for document in self._documents.values() for name in document.class_names)
        return list(dict.fromkeys(listed)) or None

    def listing(self, split: str, masks: bool) -> Listing:
        images = self._by_split[split]
        image_paths = [self._image_of(item, path, split) for path, item in images]
        folder = Path(
            os.path.commonpath([file.parent for file in image_paths if file] or [self.root])
        )
        labels: dict[str, int] = {}
        records, sources = [], dict[Path | None, Path]()
        for (path, item), image in zip(images, image_paths, strict=True):
            if image is None:
                error = (
                    f"{path} names {item.file_name}, which is not in {self.root}, or is there "
                    "several times. Put the image beside the others, or remove the entry."
                )
                missing = self.root / "missing" / Path(item.file_name).name
                records.append(unreadable_objects(item.file_name, missing, path, error))
                continue
            if sources.setdefault(image, path) != path:
                raise UserError(f"{sources[image]} and {path} both label {image}. Move one away.")
            name = below(image.with_suffix(""), folder)
            record = self._record(name, image, path, item, labels, masks)
            is_holdout = re.fullmatch(HOLDOUT, item.split or "", re.I)
            records.append(dataclasses.replace(record, split="holdout") if is_holdout else record)
        rotated = sum(shape.is_rotated for _, item in images for shape in item.shapes)
        notes = [note for path in dict(images) for note in self._documents[path].notes]
        notes += shapes.non_object_notes([(i.file_name, s) for _, i in images for s in i.shapes])
        notes += _left_out_notes([item for _, item in images])
        return Listing(records, dict.fromkeys(labels), notes, rotated)

    def _image_of(self, item: AnnotatedImage, path: Path, split: str) -> Path | None:
        """Finds the image of an entry in the exported file at `path`."""
        return self._images.find(item.file_name, path.parent, split)

    def _record(
        self,
        name: str,
        image: Path,
        path: Path,
        item: AnnotatedImage,
        labels: dict[str, int],
        masks: bool,
    ) -> Record:
        return shapes.record_of(name, image, path, item.shapes, labels, masks, item.size)

    def _split_words(self, path: Path) -> list[str]:
        """Returns the names of splits in the path of an exported file."""
        is_per_image = len(self.paths) > _MAX_FILES
        return SPLIT_WORD.findall(below(path.parent if is_per_image else path, self.root))

    @functools.cached_property
    def _documents(self) -> dict[Path, ExportedFile]:
        return {path: self.format.read(path) for path in self.paths}

    @functools.cached_property
    def _by_split(self) -> dict[str, list[tuple[Path, AnnotatedImage]]]:
        by_split = collections.defaultdict(list)
        spellings: dict[str, str] = {}  # `Train` and `train` are one split.
        for path, document in self._documents.items():
            words = self._split_words(path)
            for item in document.images:
                named = item.split if re.fullmatch(SPLIT, item.split or "", re.I) else None
                split = named or [*words, WHOLE][0]
                by_split[spellings.setdefault(split.lower(), split)].append((path, item))
        if not by_split:
            raise UserError(f"{self.paths[0]} has no labelled image. Check the export.")
        return by_split

    @functools.cached_property
    def _images(self) -> ImageIndex:
        return ImageIndex(self.root)


def _left_out_notes(images: Sequence[AnnotatedImage]) -> list[str]:
    """Names every kind of label that was not read, with its count and one of its images."""
    by_kind = collections.defaultdict(list)
    for image in images:
        for kind in image.left_out:
            by_kind[kind].append(image.file_name)
    kinds = [
        f"{kind} of {names[0]}" + f" and {len(names) - 1} more" * (len(names) > 1)
        for kind, names in by_kind.items()
    ]
    note = (
        f"Leaving out {counted(sum(map(len, by_kind.values())), 'label')} that this task does "
        f"not read: {first_few(kinds, 20)}. `zoo keypoints` learns CVAT's points and skeletons."
    )
    return [note] * bool(kinds)
