"""The result of a semantic segmenter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.data.instances import Instance
from zoo.errors import first_few
from zoo.reporting.drawing.segments import overlay_classes
from zoo.serving.results.base import Result
from zoo.serving.results.label_maps import class_areas, runs_of


class SegmentationResult(Result):
    """Holds "labels", the class of each pixel, `[H, W]`."""

    @property
    def masks(self) -> np.ndarray:
        return self["labels"] == np.reshape(self._labels(), (-1, 1, 1))

    def instances(self) -> list[Instance]:
        classes, _ = runs_of(self["labels"])
        return [each.instance(label) for label, mask in classes.items() for each in mask.regions()]

    def to_dict(self) -> dict[str, Any]:
        classes, _ = runs_of(self["labels"])
        masks = [mask.encoded() for mask in classes.values()]
        return super().to_dict() | {"classes": list(classes), "masks": masks}

    def _labels(self) -> Sequence[int]:
        return list(class_areas(self["labels"]))

    def _drawn(self) -> np.ndarray:
        return overlay_classes(self.image, self["labels"], self.class_names)

    def summary(self) -> str:
        falling = sorted(class_areas(self["labels"]).items(), key=lambda pair: -pair[1])
        total = self["labels"].size
        return first_few((f"{self.class_names[n]} {area / total:.0%}" for n, area in falling), 8)
