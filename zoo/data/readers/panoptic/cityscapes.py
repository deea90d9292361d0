"""Reads Cityscapes, as it is downloaded or with the labels that its scripts generate."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.readers.classes.class_lists import ClassList
from zoo.data.readers.images.decoder import Picture
from zoo.data.readers.json_files import read_as
from zoo.data.readers.layout.finding import entries, subfolders
from zoo.data.readers.layout.pairing import PairedReader
from zoo.data.readers.masks.decoder import read_mask
from zoo.data.readers.masks.mask_folders import MaskFolders
from zoo.data.readers.objects.coco_json import ImageEntry, Panoptic
from zoo.data.readers.panoptic.coco import segment_records
from zoo.data.readers.panoptic.encodings import Segments
from zoo.data.readers.panoptic.layout import Layout, by_stem
from zoo.data.records import SEGMENT_KEYS, Listing, Maps, Record
from zoo.data.sources.descriptions import CITYSCAPES_CLASSES, KNOWN, LabelDescription
from zoo.errors import UserError

_IMAGES, _LABELS = "leftImg8bit", "gtFine"
_SCORED_LABEL_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
_LABEL_IDS = 34
_RAW_DIVISOR = 1000
_LABEL_MARK = re.compile("_gt(?:Fine|Coarse)_")
_CLASS_MASK = re.compile(f".*{_LABEL_MARK.pattern}label(Train)?Ids")
_INSTANCE_MASK = re.compile(f".*{_LABEL_MARK.pattern}instanceIds")


class Cityscapes(Layout):
    """Reads `cityscapes_panoptic_<split>_trainId.json` if it is there, or else `instanceIds`."""

    name = "Cityscapes"
    parts = (_IMAGES, _LABELS)

    def splits(self) -> list[str]:
        has_labels = (self.root / _LABELS).is_dir()
        return [folder.name for folder in subfolders(self.root / _IMAGES) if has_labels]

    def default_description(self) -> Mapping[str, Any]:
        return KNOWN["cityscapes"]

    def documents(self) -> list[Path]:
        return [self._panoptic_file(split) for split in self.splits()]

    def category_ids(self) -> list[int] | None:
        is_generated = any(self._panoptic_file(split).is_file() for split in self.splits())
        return None if is_generated else list(_SCORED_LABEL_IDS)

    def records(self, split: str, description: LabelDescription) -> list[Record]:
        images = self.images(split)
        if (path := self._panoptic_file(split)).is_file():

            def file_of(entry: ImageEntry) -> Path:
                # The official script lists each image under a name that its file does not have.
                return images.get(str(entry.id), self.root / _IMAGES / split / entry.path)

            content = read_as(path, Panoptic)
            labels = {category.id: category.id for category in content.categories}
            records = segment_records(content, path, labels, description, file_of)
            return [dataclasses.replace(record, name=str(record.id)) for record in records]

        records = []
        for name, image in images.items():
            file = self.labels_of(name, image, "instanceIds")
            records.append(_with_instance_ids(name, image, file, description.ignore_label))
        return records

    def images(self, split: str) -> dict[str, Path]:
        cities = subfolders(self.root / _IMAGES / split)
        paths = by_stem(path for city in cities for path in entries(city))
        return {stem.removesuffix(f"_{_IMAGES}"): path for stem, path in paths.items()}

    def labels_of(self, name: str, image: Path, kind: str) -> Path:
        city = image.parent.relative_to(self.root / _IMAGES)
        return self.root / _LABELS / city / f"{name}_{_LABELS}_{kind}.png"

    def _panoptic_file(self, split: str) -> Path:
        return self.root / _LABELS / f"cityscapes_panoptic_{split}_trainId.json"


@dataclasses.dataclass(frozen=True)
class CityscapesInstanceFiles(PairedReader, Layout):  # type: ignore[misc]
    """Reads `instanceIds` that have kept Cityscapes' names, in folders of any other layout."""

    name = Cityscapes.name

    @staticmethod
    def fits(image: Path, path: Path) -> bool:
        return bool(_INSTANCE_MASK.fullmatch(path.stem)) and not _LABEL_MARK.search(image.name)

    def default_description(self) -> Mapping[str, Any]:
        return KNOWN["cityscapes"]

    def category_ids(self) -> list[int]:
        return list(_SCORED_LABEL_IDS)

    def records(self, split: str, description: LabelDescription) -> list[Record]:
        pairs, _ = self.split_files[split].labelled_pairs()  # The check counts the other images.
        return [_with_instance_ids(*pair, description.ignore_label) for pair in pairs]


@dataclasses.dataclass(frozen=True)
class CityscapesMasks:
    """Reads class masks: `labelTrainIds` if they are there, or else `labelIds`."""

    root: Path
    ignore_label: int
    name = Cityscapes.name
    parts = Cityscapes.parts

    @classmethod
    def recognise(cls, root: Path, ignore_label: int) -> "CityscapesMasks | None":
        return cls(root, ignore_label) if Cityscapes.recognise(root) else None

    def splits(self) -> list[str]:
        return Cityscapes(self.root).splits()

    def class_list(self) -> ClassList:
        return ClassList(list(CITYSCAPES_CLASSES))

    def listing(self, split: str) -> Listing:
        folder, records = Cityscapes(self.root), []
        for name, image in folder.images(split).items():
            if (generated := folder.labels_of(name, image, "labelTrainIds")).is_file():
                records.append(Record(name, image, generated))
            else:
                file = folder.labels_of(name, image, "labelIds")
                records.append(_with_label_ids(name, image, file, self.ignore_label))
        return Listing(records)


@dataclasses.dataclass(frozen=True)
class CityscapesFiles(MaskFolders):
    """Reads masks that have kept Cityscapes' names, in folders of any other layout."""

    ignore_label: int
    name = Cityscapes.name

    @classmethod
    def of(cls, folders: MaskFolders, ignore_label: int) -> "CityscapesFiles | None":
        """Returns None if the masks have other names, or a file lists classes for them."""
        labelled = (files for files in folders.split_files.values() if files.has_pairs())
        masks = [path for files in labelled for path in files.label_files]
        is_named = masks and all(_CLASS_MASK.fullmatch(path.stem) for path in masks)
        if not is_named or folders.class_list():
            return None
        return cls(folders.root, folders.split_files, ignore_label, notes=folders.notes)

    def class_list(self) -> ClassList:
        return ClassList(list(CITYSCAPES_CLASSES))

    def listing(self, split: str) -> Listing:
        listing = super().listing(split)
        records = [
            _with_label_ids(record.name, record.image, record.mask, self.ignore_label)
            if record.mask and record.mask.stem.endswith("labelIds")
            else record
            for record in listing.records
        ]
        return dataclasses.replace(listing, records=records)


def is_cityscapes_mask_of(image: Path, path: Path) -> bool:
    """Recognises an image's class mask by its name: `labelTrainIds`, or else `labelIds`."""
    generated = path.with_name(path.name.replace("labelIds", "labelTrainIds"))
    is_named = _CLASS_MASK.fullmatch(path.stem) and not _LABEL_MARK.search(image.name)
    return bool(is_named) and (generated == path or not generated.exists())


def _with_label_ids(name: str, image: Picture, file: Path, ignore_label: int) -> Record:
    read = functools.partial(_read_label_ids, file, ignore_label)
    return Record(name, image, maps=(Maps(file, ("mask",), read),))


def _with_instance_ids(name: str, image: Picture, file: Path, ignore_label: int) -> Record:
    read = functools.partial(_read_instance_ids, file, ignore_label)
    return Record(name, image, maps=(Maps(file, SEGMENT_KEYS, read),))


def _read_label_ids(path: Path, ignore_label: int) -> list[np.ndarray]:
    return [_train_ids(read_mask(path), ignore_label, path)]


def _read_instance_ids(path: Path, ignore_label: int) -> Segments:
    """Reads `instanceIds`: a label id, or else 1000 times that plus an instance from 0."""
    stored = read_mask(path)
    is_instance = stored >= _RAW_DIVISOR
    labels = _train_ids(np.where(is_instance, stored // _RAW_DIVISOR, stored), ignore_label, path)
    return labels, np.where(is_instance & (labels != ignore_label), stored % _RAW_DIVISOR + 1, 0)


def _train_ids(label_ids: np.ndarray, ignore_label: int, path: Path) -> np.ndarray:
    if label_ids.max() >= _LABEL_IDS:
        raise UserError(
            f"{path} has the label id {label_ids.max()}, and Cityscapes' end at {_LABEL_IDS - 1}. "
            "For classes of your own, use COCO's panoptic layout or Pascal VOC's."
        )
    table = np.full(_LABEL_IDS, ignore_label, np.int32)
    table[list(_SCORED_LABEL_IDS)] = range(len(_SCORED_LABEL_IDS))
    return table[label_ids]
