"""Reads Pascal VOC's class masks and instance masks together."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.finding import entries
from zoo.data.readers.layout.pairing import WHOLE, files_by_name
from zoo.data.readers.masks.decoder import INDEX, MaskEncoding
from zoo.data.readers.masks.mask_survey import Survey
from zoo.data.readers.masks.voc import VOC, VOC_CLASSES, VocFolder
from zoo.data.readers.panoptic.encodings import Segments, read_two_files
from zoo.data.readers.panoptic.layout import Layout
from zoo.data.records import SEGMENT_KEYS, Maps, Record
from zoo.data.sources.descriptions import LabelDescription
from zoo.errors import UserError

_INSTANCES = "SegmentationObject"
_BORDER = 255


class VocPanoptic(Layout):
    """Reads VOC as panoptic labels, in which the background is the one class of stuff."""

    name = f"Pascal VOC with {_INSTANCES}"
    parts = (VOC.images, VOC.masks[0], _INSTANCES, VOC.lists, "ImageSets")

    def splits(self) -> list[str]:
        if not all((self.root / part).is_dir() for part in self.parts[:3]):
            return []
        lists = [path.stem for path in entries(self.root / VOC.lists) if path.suffix == ".txt"]
        return lists or [WHOLE]

    def default_description(self) -> Mapping[str, Any]:
        listed = VocFolder(self.root, VOC).class_list()
        return {"class_names": listed.names if listed else VOC_CLASSES}

    def records(self, split: str, description: LabelDescription) -> list[Record]:
        folder, records = VocFolder(self.root, VOC), []
        if split == WHOLE:
            labelled = files_by_name(self.root / VOC.masks[0], is_image)
            every = files_by_name(self.root / VOC.images, is_image)
            images = [(name, image) for name, image in every.items() if name in labelled]
        else:
            images = folder.listed(split)
        listed = folder.class_list()
        survey = Survey.of([folder.mask_of(name) for name, _ in images])
        encoding = INDEX
        if survey.colors:
            colors = listed.colors if listed else None
            try:
                encoding = survey.encoding(
                    colors, description.ignore_label, len(description.class_names)
                )
            except UserError:  # Its advice is of settings that only semantic segmentation has.
                raise UserError(
                    f"Nothing says which class each colour in {self.root / VOC.masks[0]} is. List "
                    "them in labelmap.txt, a line of name:r,g,b:: for each."
                ) from None
        for name, image in images:
            files = folder.mask_of(name), self.root / _INSTANCES / f"{name}.png"
            read = functools.partial(_read, *files, encoding, description)
            maps = Maps(files[0], SEGMENT_KEYS, read)
            records.append(Record(name, image, maps=(maps,), other_files=files[1:]))
        return records


def _read(
    classes: Path, objects: Path, encoding: MaskEncoding, description: LabelDescription
) -> Segments:
    """Reads classes and instances, and drops the instance numbers of stuff."""
    labels, instances = read_two_files(classes, objects, encoding)
    is_instance = np.isin(labels, description.things) & (instances != _BORDER)
    return labels, np.where(is_instance, instances, 0)
