"""Finds a labelling tool's exported files and their images, and divides them into splits."""

import collections
import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.finding import entries, files_below, subfolders
from zoo.data.readers.layout.pairing import LABEL_WORDS, SPLIT, SPLIT_WORD, WHOLE, without_suffix
from zoo.data.readers.layout.patterns import below, plain_name
from zoo.data.readers.objects import shapes
from zoo.data.readers.objects.shapes import Shape, Size
from zoo.data.records import Listing, unreadable_objects
from zoo.errors import UserError, counted, first_few

_MAX_FILES = 20
_UPLOAD_MARK = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's, before a file's own name.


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
        image_paths = [self._find(item.file_name, path, split) for path, item in images]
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
            records.append(
                shapes.record_of(name, image, path, item.shapes, labels, masks, item.size)
            )
        rotated = sum(shape.is_rotated for _, item in images for shape in item.shapes)
        notes = [note for path in dict(images) for note in self._documents[path].notes]
        notes += shapes.rotation_notes(
            rotated, first_few(map(str, dict.fromkeys(sources.values())))
        )
        left_out = [f"{kind} of {item.file_name}" for _, item in images for kind in item.left_out]
        if left_out:
            notes.append(
                f"Leaving out {counted(len(left_out), 'label')} other than boxes, outlines and "
                f"masks, such as keypoints and lines: {first_few(left_out)}."
            )
        return Listing(records, dict.fromkeys(labels), notes)

    @functools.cached_property
    def _documents(self) -> dict[Path, ExportedFile]:
        return {path: self.format.read(path) for path in self.paths}

    @functools.cached_property
    def _by_split(self) -> dict[str, list[tuple[Path, AnnotatedImage]]]:
        by_split, is_per_image = collections.defaultdict(list), len(self.paths) > _MAX_FILES
        for path, document in self._documents.items():
            words = SPLIT_WORD.findall(below(path.parent if is_per_image else path, self.root))
            for item in document.images:
                named = item.split if re.fullmatch(SPLIT, item.split or "", re.I) else None
                by_split[(named or [*words, WHOLE][0])].append((path, item))
        if not by_split:
            raise UserError(f"{self.paths[0]} has no labelled image. Check the export.")
        return by_split

    @functools.cached_property
    def _images(self) -> dict[str, list[Path]]:
        by_stem = collections.defaultdict(list)
        for path in filter(is_image, files_below(self.root)):
            by_stem[plain_name(path.stem)].append(path)
        return by_stem

    def _find(self, file_name: str, source: Path, split: str) -> Path | None:
        """Finds an image by the end of its path, since tools write paths of their own machine."""
        written = plain_name(file_name.rpartition("?d=")[2])
        for text in written, unquote(written.partition("?")[0]):
            parts = text.split("/")
            stem = without_suffix(parts[-1])
            own = _UPLOAD_MARK.sub("", stem) if "/data/upload/" in text else stem
            if candidates := self._images.get(stem) or self._images.get(own):
                break
        else:
            return None

        def similarity(path: Path) -> tuple[int, bool, bool]:
            both = zip(parts[::-1], map(plain_name, path.parts[::-1]), strict=False)
            tail = list(itertools.takewhile(lambda pair: pair[0] == pair[1], both))
            is_in_split = split.lower()[:3] in below(path.parent, self.root).lower()
            return len(tail), source.parent in path.parents, is_in_split

        best = max(map(similarity, candidates))
        closest = [path for path in candidates if similarity(path) == best]
        return closest[0] if len(closest) == 1 else None
