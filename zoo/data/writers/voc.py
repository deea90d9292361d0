"""Writes a data set in Pascal VOC's layout, with CVAT's `labelmap.txt`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from zoo.data import rle
from zoo.data.instances import Instance
from zoo.data.palette import PALETTE
from zoo.data.readers.classes.class_lists import CLASS_NAMES_FILE
from zoo.data.readers.masks.voc import VOC
from zoo.data.writers.base import SPLIT, DatasetWriter, LabelledImage, class_list, write_label_file
from zoo.data.writers.masks import write_mask
from zoo.errors import UserError

_MAX_IDS = 254  # Of classes and of instances: 0 is the background, and 255 is void.


class VocWriter(DatasetWriter):
    """Writes XML boxes, and class and instance masks in which the higher score is on top."""

    images = VOC.images
    names_background = True

    def _write(self, image: Path, labelled: LabelledImage) -> None:
        lists = {"ImageSets/Main"}  # CVAT knows the layout by it, even if there are no boxes.
        if "labels" in labelled:
            lists.add(VOC.lists)
            labels = labelled["labels"]
            is_void = labels >= len(self.categories.all)
            self._write_map(VOC.masks[0], image, np.where(is_void, 255, labels + self._shift))
        if "classes" in labelled:
            shapes = self._shapes(labelled)
            objects = [shape for shape in shapes if self.categories.all[shape.label].is_thing]
            self._write_xml(image, labelled.size, objects)
            if "instances" in labelled or "instance_masks" in labelled:
                self._write_masks(image, labelled, objects)
                lists.add(VOC.lists)
        for folder in (self.root / name for name in lists):
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / f"{SPLIT}.txt").open("a", encoding="utf-8") as file:
                print(image.stem, file=file)

    def finish(self) -> None:
        own = map(self.categories.name, range(len(self.categories.all)))
        names = [*["background"] * self._shift, *own]
        write_label_file(self.root / CLASS_NAMES_FILE, class_list(names))
        colors = PALETTE[: len(names)].tolist() if len(names) <= len(PALETTE) else [[]] * len(names)
        pairs = zip(names, colors, strict=True)
        lines = (f"{name}:{','.join(map(str, color))}::\n" for name, color in pairs)
        write_label_file(self.root / "labelmap.txt", "".join(lines))
        # CVAT misreads these names in `labelmap.txt`, and prefers this file.
        if any(":" in name or name.startswith("#") for name in names):
            meta = {"label_map": dict(enumerate(names)), "segmentation_colors": colors}
            write_label_file(self.root / "dataset_meta.json", json.dumps(meta))

    @property
    def _shift(self) -> int:
        """What is added to a label, since VOC's class 0 is always the background."""
        return int(not self.categories.has_background)

    def _write_masks(
        self, image: Path, labelled: LabelledImage, objects: Sequence[Instance]
    ) -> None:
        if len(objects) > _MAX_IDS:
            raise UserError(
                f"{image.name} has {len(objects)} objects, and VOC's masks hold {_MAX_IDS}. Use "
                "--label_format=coco."
            )
        numbers = np.zeros(labelled.size, np.uint8)
        for number, instance in reversed(list(enumerate(objects, 1))):
            assert instance.mask is not None
            numbers[rle.decode(instance.mask)] = number
        self._write_map("SegmentationObject", image, numbers)
        if "labels" not in labelled:
            classes = np.array([0, *(instance.label + self._shift for instance in objects)])
            self._write_map(VOC.masks[0], image, classes[numbers])

    def _write_map(self, folder: str, image: Path, labels: np.ndarray) -> None:
        if len(self.categories.of_shapes) > _MAX_IDS:
            raise UserError(f"VOC's masks hold {_MAX_IDS} classes. Use --label_format=coco.")
        (self.root / folder).mkdir(exist_ok=True)
        write_mask(self.root / folder / f"{image.stem}.png", labels)

    def _write_xml(self, image: Path, size: Sequence[int], objects: Sequence[Instance]) -> None:
        head = {
            "folder": self.images,
            "filename": image.name,
            "source": {"annotation": "model-labelled"},
            "size": {"width": size[1], "height": size[0], "depth": 3},
        }
        root = _element("annotation", head)
        for instance in objects:
            # VOC counts whole pixels from 1, both ends included. Equal ends would be no box.
            first = np.minimum(instance.box[:2].round() + 1, np.subtract(size[::-1], 1))
            corners = np.append(first, np.maximum(instance.box[2:].round(), first + 1)).astype(int)
            fields = {
                "name": self.categories.name(instance.label),
                "pose": "Unspecified",
                "truncated": 0,
                "difficult": 0,
                "bndbox": dict(zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)),
            }
            root.append(_element("object", fields))
        ElementTree.indent(root)
        text = ElementTree.tostring(root, "unicode")
        write_label_file(self.root / "Annotations" / f"{image.stem}.xml", f"{text}\n")


def _element(tag: str, content: object) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    if isinstance(content, Mapping):
        element.extend([_element(*item) for item in content.items()])
    else:
        element.text = str(content)
    return element
