"""Holds objects as NumPy values, for drawing, scoring and writing them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from zoo.data import rle


class Instance(NamedTuple):
    """Describes one object. Ground truth has no `score`, and only a tracked object has an `id`.

    `fields` are its further labels or outputs, such as its "keypoints".
    """

    box: np.ndarray
    label: int
    score: float | None
    mask: rle.Rle | None
    id: int | None = None
    fields: Mapping[str, np.ndarray] = {}

    @classmethod
    def of_mask(cls, inside: np.ndarray, label: int, score: float | None = None) -> "Instance":
        """Makes an instance from a boolean `[H, W]` mask."""
        mask = rle.encode(inside)
        return cls(rle.box(mask), label, score, mask)

    @property
    def bbox(self) -> list[float]:
        """The box as COCO's x, y, width and height, rounded to 2 decimals."""
        left, top, right, bottom = self.box.tolist()
        return [round(value, 2) for value in (left, top, right - left, bottom - top)]


def to_instances(
    detections: Mapping[str, np.ndarray], size: tuple[int, int], fields: Iterable[str] = ()
) -> list[Instance]:
    """Converts one image's output of `Detector.detect`. `size` is its (height, width).

    The instances keep the further outputs that `fields` names.
    """
    masks = detections.get("instance_masks")
    return [
        Instance(
            box,
            int(detections["classes"][index]),
            float(detections["scores"][index]) if "scores" in detections else None,
            None if masks is None else rle.paste(masks[index], box, size),
            int(detections["ids"][index]) or None if "ids" in detections else None,
            {name: detections[name][index] for name in fields},
        )
        for index, box in enumerate(detections["boxes"][: detections.get("count")])
    ]


def regions(inside: np.ndarray, label: int) -> Iterator[Instance]:
    """Yields an instance for each connected region of a boolean `[H, W]` mask."""
    parts, _ = scipy.ndimage.label(inside, np.ones((3, 3)))
    for number, (rows, columns) in enumerate(scipy.ndimage.find_objects(parts), 1):
        box = np.array([columns.start, rows.start, columns.stop, rows.stop], float)
        window = parts[rows, columns] == number
        yield Instance(box, label, None, rle.place(window, rows.start, columns.start, inside.shape))
