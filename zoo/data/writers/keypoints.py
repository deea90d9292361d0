"""Writes keypoints, as COCO and as YOLO pose. The unsure ones are left unlabelled."""

from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.instances import Instance
from zoo.data.skeletons import Skeleton, visibility_of
from zoo.data.writers.base import DESCRIPTION, SPLIT, Categories, DatasetWriter, LabelledImage
from zoo.data.writers.coco import CocoFile, annotation_of
from zoo.data.writers.yolo import YoloWriter


class CocoKeypointWriter(DatasetWriter):
    """Writes COCO's keypoints format."""

    images = f"images/{SPLIT}"

    def __init__(self, root: Path, categories: Categories, skeleton: Skeleton) -> None:
        super().__init__(root, categories)
        edges = [[first + 1, second + 1] for first, second in skeleton.edge_indices]
        shared = {"keypoints": skeleton.names, "skeleton": edges}
        listed = ({"id": each.id, "name": each.name, **shared} for each in categories.of_shapes)
        self._file = CocoFile(listed, DESCRIPTION)

    def _write(self, image: Path, labelled: LabelledImage) -> None:
        annotations = []
        for shape in self._shapes(labelled):
            rows = _as_labels(shape, labelled.size).round(2).tolist()
            numbers = [number for x, y, visibility in rows for number in (x, y, int(visibility))]
            own = {"keypoints": numbers, "num_keypoints": int(np.count_nonzero(numbers[2::3]))}
            annotations.append(annotation_of(shape, self.categories) | own)
        self._file.add(image.name, labelled.size, annotations)

    def finish(self) -> None:
        self._file.write(self.root / "annotations" / f"person_keypoints_{SPLIT}.json")


class YoloKeypointWriter(YoloWriter):
    """Writes each subject as a box, and then x, y and a visibility for each keypoint."""

    def __init__(self, root: Path, categories: Categories, skeleton: Skeleton) -> None:
        super().__init__(root, categories)
        self._skeleton = skeleton

    def _numbers(self, shape: Instance, size: tuple[int, int]) -> np.ndarray:
        return np.append(super()._numbers(shape, size), _as_labels(shape, size) / [*size[::-1], 1])

    def _further_settings(self) -> dict[str, Any]:
        names, flips = self._skeleton.names, self._skeleton.flip_indices
        return {
            "kpt_shape": [len(names), 3],
            **({"flip_idx": flips} if flips else {}),
            "kpt_names": {label: list(names) for label in range(len(self.categories.all))},
        }

    def _write_for_label_studio(self) -> None:
        """Writes nothing, since Label Studio would import the boxes alone."""


def _as_labels(shape: Instance, size: tuple[int, int]) -> np.ndarray:
    """Returns x, y and a visibility, `[K, 3]`, with zeros for what is unlabelled."""
    places, visibility = (
        shape.fields["keypoints"][:, :2].astype(float),
        visibility_of(shape)[:, None],
    )
    return np.where(visibility > 0, np.hstack([places.clip(0, size[::-1]), visibility]), 0)


WRITERS = {"coco": CocoKeypointWriter, "yolo": YoloKeypointWriter}
