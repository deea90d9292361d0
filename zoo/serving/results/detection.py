"""The result of a detector."""

from typing import Any, Self

import numpy as np

from zoo.data import rle
from zoo.data.instances import Instance, found_objects
from zoo.reporting.drawing.detections import confident, draw_objects
from zoo.serving.results.base import Result


class DetectionResult(Result):
    least_drawn_score = 0.0

    @property
    def masks(self) -> np.ndarray | None:
        if "instance_masks" not in self:
            return None
        masks = np.zeros((len(self["boxes"]), *self.size), bool)
        for index, each in enumerate(self.instances()):
            masks[index] = rle.decode(each.mask or {})
        return masks

    def _above(self, threshold: float) -> Self:
        other = self._with({key: each[self["scores"] > threshold] for key, each in self.items()})
        other.least_drawn_score = 0
        return other

    def instances(self) -> list[Instance]:
        return found_objects(self, self.size)

    def to_dict(self) -> dict[str, Any]:
        has_masks = "instance_masks" in self
        return super().to_dict() | (
            {"masks": [e.mask for e in self.instances()]} if has_masks else {}
        )

    def _drawn(self) -> np.ndarray:
        objects = confident(self.instances(), self.least_drawn_score)
        return draw_objects(self.image, objects, self.class_names)
