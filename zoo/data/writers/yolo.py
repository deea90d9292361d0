"""Writes YOLO's text files, with what Ultralytics, Label Studio and CVAT each need beside them."""

import logging
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from zoo.config import yaml_files
from zoo.config.sections.data import DetectionData
from zoo.data.holdout import hold_out
from zoo.data.instances import Instance
from zoo.data.records import Record
from zoo.data.writers import polygons
from zoo.data.writers.base import (
    DESCRIPTION,
    Categories,
    DatasetWriter,
    LabelledImage,
    class_list,
    write_label_file,
)
from zoo.data.writers.coco import CocoFile, annotation_of

_log = logging.getLogger(__name__)


class YoloWriter(DatasetWriter):
    """Writes each object as a box, or as one polygon if it has a mask.

    Label Studio does not look into subfolders, so two lists divide the images into the splits that
    Ultralytics requires.
    """

    images = "images"

    def __init__(self, root: Path, categories: Categories) -> None:
        super().__init__(root, categories)
        self._records: list[Record] = []
        self._as_coco, self._has_masks = CocoFile.of_shapes(categories), False

    def _write(self, image: Path, labelled: LabelledImage) -> None:
        shapes, lines = self._shapes(labelled), []
        for shape in shapes:
            fractions = self._numbers(shape, labelled.size).ravel()
            label = shape.label - self.categories.has_background
            lines.append(f"{label} {' '.join(f'{number:.6f}' for number in fractions)}\n")
        write_label_file(self._label_file(image.stem), "".join(lines))
        clip = None if labelled.frame is None else str(labelled.source)
        self._records.append(Record(image.stem, image, clip=clip, frame=labelled.frame or 0))
        annotations = (annotation_of(shape, self.categories) for shape in shapes)
        self._as_coco.add(image.name, labelled.size, annotations)
        self._has_masks |= any(shape.mask for shape in shapes)

    def finish(self) -> None:
        splits, names = self._splits(), self.categories.shape_names
        for split, images in splits.items():
            lines = (f"./{self.images}/{image.name}\n" for image in images)
            write_label_file(self.root / f"{split}.txt", "".join(lines))
        settings = {split: f"{split}.txt" for split in splits} | {"names": dict(enumerate(names))}
        settings |= self._further_settings()
        write_label_file(
            self.root / "data.yaml", f"# {DESCRIPTION}\n{yaml_files.as_text(settings)}"
        )
        self._write_for_cvat(splits)
        self._write_for_label_studio()

    def _numbers(self, shape: Instance, size: tuple[int, int]) -> np.ndarray:
        """Returns what follows the class on an object's line, in an image of `size`."""
        return _points(shape) / size[::-1]

    def _further_settings(self) -> dict[str, Any]:
        """Returns what `data.yaml` has beside the splits and the classes."""
        return {}

    def _write_for_label_studio(self) -> None:
        # Given `classes.txt`, Label Studio would take the first corners of a polygon for a box.
        if self._has_masks:
            self._as_coco.write(self.root / "label_studio" / "coco.json")
        else:
            write_label_file(self.root / "classes.txt", class_list(self.categories.shape_names))

    def _splits(self) -> dict[str, list[Path]]:
        """Returns the images of each split, as training would hold them out."""
        if len(self._records) > 1:
            train, val = hold_out(self._records, DetectionData(), self.root)
        else:
            train = val = self._records
            _log.warning("YOLO needs a validation split, so the only image is in both splits.")
        splits = {"train": train, "val": val}
        return {name: [Path(str(r.image)) for r in records] for name, records in splits.items()}

    def _write_for_cvat(self, splits: dict[str, list[Path]]) -> None:
        """Packs the labels for upload to CVAT, which requires a folder for each split."""
        with zipfile.ZipFile(self.root / "cvat.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(self.root / "data.yaml", "data.yaml")
            for split, images in splits.items():
                lines = (f"{self.images}/{split}/{image.name}\n" for image in images)
                archive.writestr(f"{split}.txt", "".join(lines))
                for path in (self._label_file(image.stem) for image in images):
                    archive.write(path, f"labels/{split}/{path.name}")

    def _label_file(self, stem: str) -> Path:
        return self.root / "labels" / f"{stem}.txt"


def _points(instance: Instance) -> np.ndarray:
    """Returns a polygon's corners, `[N, 2]`, or a box's centre and sides, `[2, 2]`."""
    if instance.mask:
        return polygons.joined(polygons.outlines(instance.mask))
    first, last = instance.box.reshape(2, 2)
    return np.stack([(first + last) / 2, last - first])
