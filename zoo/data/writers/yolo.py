"""Writes YOLO's text files, with Ultralytics' `data.yaml`."""

from pathlib import Path

import numpy as np

from zoo import files
from zoo.config import yaml_files
from zoo.data.instances import Instance
from zoo.data.writers import polygons
from zoo.data.writers.base import DESCRIPTION, SPLIT, DatasetWriter, LabelledImage, write_label_file


class YoloWriter(DatasetWriter):
    """Writes each object as a box, or as one polygon if it has a mask."""

    images = f"images/{SPLIT}"

    def _write(self, image: Path, labelled: LabelledImage) -> None:
        lines = []
        for shape in self._shapes(labelled):
            fractions = (_points(shape) / labelled.size[::-1]).ravel()
            label = shape.label - self.categories.has_background
            lines.append(f"{label} {' '.join(f'{number:.6f}' for number in fractions)}\n")
        write_label_file(self.root / "labels" / SPLIT / f"{image.stem}.txt", "".join(lines))

    def finish(self) -> None:
        names = dict(enumerate(self.categories.shape_names))
        text = yaml_files.as_text({SPLIT: self.images, "names": names})
        files.write_text(self.root / "data.yaml", f"# {DESCRIPTION}\n{text}")


def _points(instance: Instance) -> np.ndarray:
    """Returns a polygon's corners, `[N, 2]`, or a box's centre and sides, `[2, 2]`."""
    if instance.mask:
        return polygons.joined(polygons.outlines(instance.mask))
    first, last = instance.box.reshape(2, 2)
    return np.stack([(first + last) / 2, last - first])
