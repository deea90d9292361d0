"""Reads COCO's layout: a JSON file for each split, and a folder of images beside it."""

import collections
import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath

from zoo.data.objects import Objects
from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.json_files import mentions
from zoo.data.readers.layout.finding import entries, spellings, subfolders
from zoo.data.readers.layout.pairing import files_by_name, without_suffix
from zoo.data.readers.layout.patterns import plain_name
from zoo.data.readers.objects.coco_annotations import AnnotationParser
from zoo.data.readers.objects.coco_json import image_folder
from zoo.data.readers.objects.coco_table import CocoTable
from zoo.data.records import Listing, Record

_MAX_FILES = 20
_GENERAL = "images?|imgs?|data|jpegimages"
_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "image_info")


@dataclasses.dataclass(frozen=True)
class CocoObjects:
    """Reads the JSON `files`, by split. `instances_val2017.json` is the split "val2017"."""

    root: Path
    files: dict[str, Path]
    name = "COCO"

    @classmethod
    def recognise(cls, root: Path) -> "CocoObjects | None":
        files = {
            _split_of(path): path
            for folder in subfolders(root)
            if folder.name.lower() == "annotations"
            for path in cls._json_files(folder)
        }
        if not files and root.name.lower() != "annotations":
            files = _beside_images(root, cls._json_files)
        return cls(root, files) if files else None

    @classmethod
    def _json_files(cls, folder: Path) -> Iterator[Path]:
        paths = (path for path in entries(folder) if path.suffix.lower() == ".json")
        return filter(cls._is_for_this_task, paths)

    @classmethod
    def _is_for_this_task(cls, path: Path) -> bool:
        return not path.name.startswith(_OTHER_TASKS)

    @property
    def parts(self) -> list[str]:
        return ["annotations", "images", *self.files, *(f"images/{split}" for split in self.files)]

    def splits(self) -> list[str]:
        return list(self.files)

    def class_names(self) -> None:
        """Returns None, since each JSON file lists its own classes."""

    def listing(self, split: str, masks: bool) -> Listing:
        path = self.files[split]
        table = CocoTable(path, self._parser(masks))
        names = [name for _, _, name, _, _ in table.images]
        folder = image_folder(_image_folders(self.root, split), map(PurePosixPath, names))
        records = []
        for (image_id, name, _, _, errors), (file, is_there), objects in zip(
            table.images, _files(folder, names), self._objects(table), strict=True
        ):
            if not is_there:
                errors.append(
                    f"{path}, image {image_id} names {file}, which is missing. Restore it, or "
                    "remove the entry and its annotations."
                )
            records.append(Record(name, file, objects=objects, id=image_id, errors=tuple(errors)))
        return Listing(records, dict(table.categories), rotated=table.rotated)

    def _parser(self, masks: bool) -> AnnotationParser:
        return AnnotationParser(masks)

    def _objects(self, table: CocoTable) -> Iterable[Objects]:
        return table.objects()


def _split_of(path: Path) -> str:
    return (
        re.sub(r"[-_.]*(instances|annotations?|coco|person_keypoints)[-_.]*", "", path.stem)
        or path.stem
    )


def _image_folders(root: Path, split: str) -> list[Path]:
    """Lists where the images may be. The split's own folder is first: names may recur."""
    general = [path for path in subfolders(root) if re.fullmatch(_GENERAL, path.name, re.I)]
    near = [child for folder in (root, *general) for child in subfolders(folder)]
    bare = {path: re.sub(rf"[-_]?({_GENERAL})[-_]?", "", path.name, flags=re.I) for path in near}
    own = [path for path in near if spellings(split, [bare[path]]) or bare[path] == split]
    return [*own, *(inner for folder in own for inner in subfolders(folder)[:5]), *general, root]


def _beside_images(root: Path, json_files: Callable[[Path], Iterator[Path]]) -> dict[str, Path]:
    """Finds JSON files in each split's folder, as Roboflow has them, or else in the root."""

    def documents(folder: Path) -> list[Path]:
        paths = itertools.islice(json_files(folder), _MAX_FILES)
        return [
            path
            for path in paths
            if path.name.endswith(".coco.json")
            or (mentions(path, "categories") and mentions(path, "images"))
        ]

    folders = [child.name for child in subfolders(root)]
    splits = [name for usual in ("train", "val", "test") for name in spellings(usual, folders)]
    by_folder = {name: own[0] for name in splits if len(own := documents(root / name)) == 1}
    return by_folder or {_split_of(path): path for path in documents(root)}


def _files(folder: Path, names: list[str]) -> list[tuple[Path, bool]]:
    """Returns each image's path, and whether it exists.

    Tools may drop a name's suffix, or write the path that it had on their machine.
    """
    on_disk = functools.cache(lambda: files_by_name(folder, is_image))
    uses = collections.Counter(name.rpartition("/")[2] for name in names)

    def file_of(name: str) -> tuple[Path, bool]:
        if os.path.isfile(exact := folder / name):  # noqa: PTH113
            return exact, True
        spelt = [name, *[exact.name] * (uses[exact.name] == 1)]
        candidates = (on_disk().get(without_suffix(plain_name(spelling))) for spelling in spelt)
        return next(((path, True) for path in candidates if path), (exact, False))

    return list(map(file_of, names))
