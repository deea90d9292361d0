"""Pascal VOC's class masks and instance masks, read together."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.readers.finding import entries
from zoo.data.readers.panoptic.encodings import Segments, read_two_files
from zoo.data.readers.panoptic.layout import Layout
from zoo.data.readers.voc import VOC, VOC_CLASSES, Folder
from zoo.data.records import SEGMENT_KEYS, Maps, Record
from zoo.data.sources.descriptions import LabelDescription

_INSTANCES = "SegmentationObject"
_BORDER = 255


class VocPanoptic(Layout):
    """The background is the one class of stuff."""

    name = f"Pascal VOC with {_INSTANCES}"
    parts = (VOC.images, VOC.masks[0], _INSTANCES, VOC.lists, "ImageSets")

    def splits(self) -> list[str]:
        is_complete = all((self.root / part).is_dir() for part in self.parts)
        lists = entries(self.root / VOC.lists)
        return [path.stem for path in lists if is_complete and path.suffix == ".txt"]

    def usual_description(self) -> Mapping[str, Any]:
        listed = Folder(self.root, VOC).class_list()
        return {"class_names": listed.names if listed else VOC_CLASSES}

    def records(self, split: str, meaning: LabelDescription) -> list[Record]:
        folder, records = Folder(self.root, VOC), []
        for name, image in folder.listed(split):
            files = folder.mask_of(name), self.root / _INSTANCES / f"{name}.png"
            maps = Maps(files[0], SEGMENT_KEYS, functools.partial(_read, *files, meaning))
            records.append(Record(name, image, maps=(maps,)))
        return records


def _read(classes: Path, objects: Path, meaning: LabelDescription) -> Segments:
    """VOC numbers the objects of every class, so the numbers of what is declared stuff go."""
    labels, instances = read_two_files(classes, objects)
    return labels, np.where(np.isin(labels, meaning.things) & (instances != _BORDER), instances, 0)
