"""Writes LabelMe's JSON files, each beside its image."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo.data.instances import Instance
from zoo.data.readers.classes.class_lists import CLASS_NAMES_FILE
from zoo.data.writers import polygons
from zoo.data.writers.base import DatasetWriter, LabelledImage, class_list, write_label_file

_LABELME_VERSION = "5.5.0"


class LabelMeWriter(DatasetWriter):
    """Writes each object as a rectangle, or as a group of polygons if it has a mask."""

    images = "."

    def _write(self, image: Path, labelled: LabelledImage) -> None:
        objects = enumerate(self._shapes(labelled), 1)
        document: dict[str, Any] = {
            "version": _LABELME_VERSION,
            "flags": {},
            "shapes": [
                shape for number, instance in objects for shape in self._parts(instance, number)
            ],
            "imagePath": image.name,
            "imageData": None,
            "imageHeight": labelled.size[0],
            "imageWidth": labelled.size[1],
        }
        write_label_file(image.with_suffix(".json"), json.dumps(document))

    def finish(self) -> None:
        write_label_file(self.root / CLASS_NAMES_FILE, class_list(self.categories.shape_names))

    def _parts(self, instance: Instance, number: int) -> Iterator[dict[str, Any]]:
        corners = instance.box.astype(float).reshape(2, 2).round(2)
        parts = polygons.outlines(instance.mask) if instance.mask else [corners]
        score = "" if instance.score is None else f", score {instance.score:.2f}"
        for points in parts:
            yield {
                "label": self.categories.name(instance.label),
                "points": points.tolist(),
                "group_id": number if len(parts) > 1 else None,
                "description": f"model-labelled{score}",
                "shape_type": "polygon" if instance.mask else "rectangle",
                "flags": {},
            }
