"""Writes oriented boxes, as DOTA and as YOLO OBB."""

import re
from pathlib import Path

import numpy as np

from zoo.data.instances import Instance
from zoo.data.readers.classes.class_lists import CLASS_NAMES_FILE
from zoo.data.writers.base import DatasetWriter, LabelledImage, class_list, write_label_file
from zoo.data.writers.yolo import YoloWriter


class DotaWriter(DatasetWriter):
    """Writes a file in `labelTxt` for each image, with four corners in pixels on each line."""

    images = "images"

    def _write(self, image: Path, labelled: LabelledImage) -> None:
        lines = []
        for shape in self._shapes(labelled):
            corners = " ".join(f"{each:.2f}" for each in shape.fields["corners"].ravel())
            lines.append(f"{corners} {_one_word(self.categories.name(shape.label))} 0\n")
        write_label_file(self.root / "labelTxt" / f"{image.stem}.txt", "".join(lines))

    def finish(self) -> None:
        names = map(_one_word, self.categories.shape_names)
        write_label_file(self.root / CLASS_NAMES_FILE, class_list(names))


class YoloOrientedWriter(YoloWriter):
    """Writes each object as its four corners."""

    def _numbers(self, shape: Instance, size: tuple[int, int]) -> np.ndarray:
        return shape.fields["corners"] / size[::-1]

    def _write_for_label_studio(self) -> None:
        """Writes nothing, since Label Studio would take the first two corners for a box."""


def _one_word(name: str) -> str:
    """Replaces spaces, since they separate DOTA's columns."""
    return re.sub(r"\s", "-", name)


WRITERS = {"dota": DotaWriter, "yolo": YoloOrientedWriter}
