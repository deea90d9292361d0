"""Reads a folder of images for each class, with or without a folder for each split."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.finding import entries, files_below, is_run, subfolders
from zoo.data.readers.layout.pairing import HOLDOUT, SPLIT
from zoo.data.records import Listing, Record
from zoo.errors import UserError, first_few

_OF_OTHER_TASKS = {"annotations", "imagesets", "jpegimages", "labels", "masks"}


def labelled_listing(
    images: Iterable[tuple[Record, Iterable[str]]], notes: Sequence[str] = ()
) -> Listing:
    """Makes a listing of images, each given with the names of its classes."""
    ids: dict[str, int] = {}
    records = []
    for record, names in images:
        labels = tuple(ids.setdefault(name, len(ids)) for name in dict.fromkeys(names))
        records.append(dataclasses.replace(record, label=None, labels=labels))
    return Listing(records, dict.fromkeys(ids), notes)


def split_of(name: str, asked: Collection[str]) -> str | None:
    """Returns the split that a file or folder is named after, as "train" for `seg_train`."""
    if name in asked or re.fullmatch(f"{SPLIT}|{HOLDOUT}", name, re.IGNORECASE):
        return name
    word = re.search(r"(?<![a-z])(train|val|test)(ing|id|idation)?(?![a-z])", name.lower())
    return word[1] if word else None


@dataclasses.dataclass(frozen=True)
class ClassFolders:
    """Reads the class folders within `folders`. `strays` have images, but are not splits."""

    root: Path
    folders: dict[str, Path]
    strays: Sequence[Path] = ()
    name = "Class folder"

    @property
    def parts(self) -> list[str]:
        return [folder.relative_to(self.root).as_posix() for folder in self.folders.values()]

    @classmethod
    def recognise(
        cls, root: Path, asked: Collection[str], known: Collection[str]
    ) -> "ClassFolders | None":
        """Finds class folders. `asked` are the settings' splits, `known` a model's classes."""
        splits: dict[str, Path] = {}
        for folder in subfolders(root):
            # Beside buses and cars, a train is a class: its images are not in class folders.
            if (split := split_of(folder.name, asked)) and (inner := _with_classes(folder)):
                splits[folder.name if split in splits else split] = inner
        classes = _class_folders(root)
        if not splits:
            is_plain = len(classes) > 1 or any(path.name in known for path in classes)
            return cls(root, {"all": root}) if is_plain else None
        others = [path for path in classes if not split_of(path.name, asked)]
        if len(splits) == 1 and sum(any(map(is_image, entries(path))) for path in others) > 1:
            raise UserError(
                f"{next(iter(splits.values()))} may be a split, or a class like "
                f"{first_few(path.name for path in others)}. For a split, move those folders "
                "away. For a class, move its images out of their subfolders."
            )
        return cls(root, splits, others)

    def splits(self) -> list[str]:
        return list(self.folders)

    def listing(self, split: str) -> Listing:
        folder = self.folders[split]
        classes = dict.fromkeys(_class_folders(folder))
        if others := _OF_OTHER_TASKS & {path.name.lower() for path in subfolders(folder)}:
            raise UserError(
                f"{folder} has the folder {min(others)}, as data of masks or boxes does. Use "
                "`zoo segmentation` or `zoo detection` for those. If it is a class, rename it."
            )
        images = [
            (Record(path.relative_to(folder).as_posix(), path), (" ".join(subfolder.name.split()),))
            for subfolder in classes
            for path in files_below(subfolder)
            if is_image(path)
        ]
        unused = {
            "Folders that are named after no split": self.strays,
            "Images that lie in no class folder": list(filter(is_image, entries(folder))),
            "Folders that have no image": [
                path for path in subfolders(folder) if path not in classes and path.name != "runs"
            ],
        }
        notes = [
            f"{cause} are not used ({len(paths)}): {first_few(map(str, paths))}."
            for cause, paths in unused.items()
            if paths
        ]
        return labelled_listing(images, notes)


def _class_folders(folder: Path) -> list[Path]:
    return [
        path
        for path in subfolders(folder)
        if not is_run(path) and any(map(is_image, files_below(path)))
    ]


def _with_classes(folder: Path) -> Path | None:
    """Returns the folder that holds a split's classes. Archives often nest it once more."""
    if (folder / folder.name).is_dir() and len(subfolders(folder)) == 1:
        folder = folder / folder.name
    return folder if _class_folders(folder) else None
