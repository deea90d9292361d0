"""The result of SAM."""

from typing import Any

import numpy as np

from zoo.data.instances import Instance
from zoo.reporting.drawing.detections import draw_objects
from zoo.serving.results.base import Result


class PromptResult(Result):
    """Where a prompt has several readings, `masks` and the picture show the best one."""

    @property
    def names(self) -> list[str]:
        return ["object"] * len(self["scores"])

    @property
    def masks(self) -> np.ndarray:
        if self["scores"].ndim == 1:
            return self["masks"]
        return self["masks"][np.arange(len(self["scores"])), self["scores"].argmax(axis=1)]

    def instances(self) -> list[Instance]:
        pairs = zip(self.masks, self["scores"], strict=True)
        return [Instance.of_mask(mask, 0, float(np.max(scores))) for mask, scores in pairs]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"masks": [each.mask for each in self.instances()]}

    def _drawn(self) -> np.ndarray:
        return draw_objects(self.image, self.instances(), ["object"])
