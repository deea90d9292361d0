"""Writes demo scenes in Pascal VOC's layout, for the ordinary reader to find."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
from PIL import Image

from zoo.data.demo.scenes import THING_NAMES, Scene
from zoo.data.readers.classes.class_lists import CLASS_NAMES_FILE
from zoo.data.readers.masks.voc import VOC
from zoo.data.writers.masks import write_mask

_VOID = 255


def write_scenes(root: Path, *, train: int, val: int, size: tuple[int, int]) -> None:
    for folder in VOC.images, VOC.masks[0], "SegmentationObject", "Annotations", VOC.lists:
        (root / folder).mkdir(parents=True)
    names = [f"scene_{number:04d}" for number in range(train + val)]
    for seed, name in enumerate(names):
        frame = Scene(seed, *size).frame()
        void = _outlines(frame.instances)
        # VOC numbers instances as its XML lists them, which leaves out any that are hidden.
        visible = np.unique(np.append(frame.instances, 0))
        instances = np.searchsorted(visible, frame.instances)
        _annotation(instances, frame.classes).write(root / "Annotations" / f"{name}.xml")
        Image.fromarray(frame.image).save(root / VOC.images / f"{name}.jpg", quality=92)
        for folder, labels in (VOC.masks[0], frame.classes), ("SegmentationObject", instances):
            write_mask(root / folder / f"{name}.png", np.where(void, _VOID, labels))

    lists = {
        f"{VOC.lists}/train.txt": names[:train],
        f"{VOC.lists}/val.txt": names[train:],
        CLASS_NAMES_FILE: ["background", *THING_NAMES],
    }
    for path, lines in lists.items():
        (root / path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _annotation(instances: np.ndarray, classes: np.ndarray) -> ElementTree:
    def fill(parent: Element, **fields: object) -> Element:
        for tag, value in fields.items():
            SubElement(parent, tag).text = str(value)
        return parent

    root = Element("annotation")
    fill(SubElement(root, "size"), width=instances.shape[1], height=instances.shape[0])
    for instance in range(1, instances.max() + 1):
        y, x = np.nonzero(instances == instance)
        entry = fill(SubElement(root, "object"), name=THING_NAMES[classes[y[0], x[0]] - 1])
        x, y = x + 1, y + 1  # VOC counts pixels from 1.
        fill(SubElement(entry, "bndbox"), xmin=x.min(), ymin=y.min(), xmax=x.max(), ymax=y.max())
    return ElementTree(root)


def _outlines(instances: np.ndarray) -> np.ndarray:
    """Marks a line 1 pixel wide between instances, to be void like VOC's borders."""
    below = np.diff(instances, axis=0, append=instances[-1:])
    beside = np.diff(instances, axis=1, append=instances[:, -1:])
    return (below != 0) | (beside != 0)
