"""The result of a detector."""

from typing import Any, Self

import numpy as np

from zoo.data import rle
from zoo.data.instances import Instance, to_instances
from zoo.reporting.drawing.detections import draw_objects
from zoo.serving.results.base import Result


class DetectionResult(Result):
    """Holds "boxes", `[N, 4]` as left, top, right, bottom, and "scores" and "classes", `[N]`."""

    @property
    def masks(self) -> np.ndarray | None:
        if "instance_masks" not in self:
            return None
        masks = np.zeros((len(self["boxes"]), *self.size), bool)
        for index, each in enumerate(self.instances()):
            masks[index] = rle.decode(each.mask or {})
        return masks

    def _above(self, threshold: float) -> Self:
        return self._with({key: array[self["scores"] > threshold] for key, array in self.items()})

    def instances(self) -> list[Instance]:
        return to_instances(self, self.size)

    def to_dict(self) -> dict[str, Any]:
        has_masks = "instance_masks" in self
        return super().to_dict() | (
            {"masks": [e.mask for e in self.instances()]} if has_masks else {}
        )

    def _drawn(self) -> np.ndarray:
        return draw_objects(self.image, self.instances(), self.class_names)
