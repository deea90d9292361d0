"""Finds such files and their images, and tells the splits."""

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
from zoo.errors import UserError, first_few

_MOST_FILES = 20
_UPLOAD_MARK = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's, before a file's own name.


class Labelled(NamedTuple):
    """One image, by what the file calls it. `left_out` says what was not made a shape."""

    file_name: str
    shapes: Sequence[Shape]
    size: Size | None = None
    split: str | None = None
    left_out: Sequence[str] = ()


class Document(NamedTuple):
    """`class_names` are in the file's own order, if it lists them."""

    images: Sequence[Labelled]
    class_names: Sequence[str] = ()
    notes: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Export:
    """A format. `fits` tells a file of that `suffix` by its content, and never raises."""

    name: str
    suffix: str
    fits: Callable[[Path], bool]
    read: Callable[[Path], Document]
    has_masks: bool = True


@dataclasses.dataclass(frozen=True)
class ExportedObjects:
    root: Path
    format: Export
    paths: Sequence[Path]
    parts = ()

    @classmethod
    def recognise(cls, root: Path, formats: Iterable[Export]) -> "ExportedObjects | None":
        """The files lie in the root, in a folder of annotations, or in each split's folder."""
        if re.fullmatch(LABEL_WORDS, root.name, re.I) and not any(map(is_image, files_below(root))):
            return None
        inner = (
            e for e in subfolders(root) if re.fullmatch(f"{SPLIT}|{LABEL_WORDS}", e.name, re.I)
        )
        folders = [entries(each) for each in (root, *inner)]
        for each in formats:
            alike = ([p for p in paths if p.suffix.lower() == each.suffix] for paths in folders)
            promising = (paths for paths in alike if any(map(each.fits, paths[:_MOST_FILES])))
            if found := [path for paths in promising for path in paths if each.fits(path)]:
                return cls(root, each, found)
        return None

    @property
    def name(self) -> str:
        return self.format.name

    def splits(self) -> list[str]:
        return list(self._by_split)

    def class_names(self) -> list[str] | None:
        listed = (name for each in self._documents.values() for name in each.class_names)
        return list(dict.fromkeys(listed)) or None

    def listing(self, split: str, masks: bool) -> Listing:
        images = self._by_split[split]
        found = [self._find(each.file_name, path, split) for path, each in images]
        folder = Path(os.path.commonpath([each.parent for each in found if each] or [self.root]))
        labels: dict[str, int] = {}
        records, sources = [], dict[Path | None, Path]()
        for (path, each), image in zip(images, found, strict=True):
            if image is None:
                error = (
                    f"{path} names {each.file_name}, which is not in {self.root}, or is there "
                    "several times. Put the image beside the others, or remove the entry."
                )
                missing = self.root / "missing" / Path(each.file_name).name
                records.append(unreadable_objects(each.file_name, missing, path, error))
                continue
            if sources.setdefault(image, path) != path:
                raise UserError(f"{sources[image]} and {path} both label {image}. Move one away.")
            name = below(image.with_suffix(""), folder)
            records.append(
                shapes.record_of(name, image, path, each.shapes, labels, masks, each.size)
            )
        turned = sum(shape.is_turned for _, each in images for shape in each.shapes)
        notes = [note for path in dict(images) for note in self._documents[path].notes]
        notes += shapes.rotation_notes(turned, first_few(map(str, dict.fromkeys(sources.values()))))
        if left_out := [
            f"{kind} of {each.file_name}" for _, each in images for kind in each.left_out
        ]:
            notes.append(
                f"Leaving out {len(left_out)} labels that are no box, outline or mask, such as "
                f"keypoints and lines: {first_few(left_out)}."
            )
        return Listing(records, dict.fromkeys(labels), notes)

    @functools.cached_property
    def _documents(self) -> dict[Path, Document]:
        return {path: self.format.read(path) for path in self.paths}

    @functools.cached_property
    def _by_split(self) -> dict[str, list[tuple[Path, Labelled]]]:
        by_split, is_per_image = collections.defaultdict(list), len(self.paths) > _MOST_FILES
        for path, document in self._documents.items():
            words = SPLIT_WORD.findall(below(path.parent if is_per_image else path, self.root))
            for each in document.images:
                named = each.split if re.fullmatch(SPLIT, each.split or "", re.I) else None
                by_split[(named or [*words, WHOLE][0])].append((path, each))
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
        """Tools write the path that it had on their machine or server, so its end must do."""
        written = plain_name(file_name.rpartition("?d=")[2])
        for text in written, unquote(written.partition("?")[0]):
            parts = text.split("/")
            stem = without_suffix(parts[-1])
            own = _UPLOAD_MARK.sub("", stem) if "/data/upload/" in text else stem
            if found := self._images.get(stem) or self._images.get(own):
                break
        else:
            return None

        def likeness(path: Path) -> tuple[int, bool, bool]:
            both = zip(parts[::-1], map(plain_name, path.parts[::-1]), strict=False)
            tail = list(itertools.takewhile(lambda pair: pair[0] == pair[1], both))
            is_in_split = split.lower()[:3] in below(path.parent, self.root).lower()
            return len(tail), source.parent in path.parents, is_in_split

        best = max(map(likeness, found))
        return (
            closest[0] if len(closest := [p for p in found if likeness(p) == best]) == 1 else None
        )
