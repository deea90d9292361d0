"""The result of a semantic segmenter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.data import rle
from zoo.data.instances import Instance, regions
from zoo.errors import first_few
from zoo.reporting.drawing.segments import overlay_classes
from zoo.serving.results.base import Result


class SegmentationResult(Result):
    """Holds "labels", the class of each pixel, `[H, W]`."""

    @property
    def masks(self) -> np.ndarray:
        return self["labels"] == np.reshape(self._labels(), (-1, 1, 1))

    def instances(self) -> list[Instance]:
        return [each for n in self._labels() for each in regions(self["labels"] == n, n)]

    def to_dict(self) -> dict[str, Any]:
        masks = [rle.encode(self["labels"] == label) for label in self._labels()]
        return super().to_dict() | {"classes": self._labels(), "masks": masks}

    def _labels(self) -> Sequence[int]:
        return np.flatnonzero(np.bincount(self["labels"].ravel())).tolist()

    def _drawn(self) -> np.ndarray:
        return overlay_classes(self.image, self["labels"], self.class_names)

    def _summary(self) -> str:
        shares = np.bincount(self["labels"].ravel()) / self["labels"].size
        falling = sorted(self._labels(), key=lambda label: -shares[label])
        return first_few((f"{self.class_names[n]} {shares[n]:.0%}" for n in falling), 8)
