"""The result of a detector."""

from typing import Any, Self

import numpy as np

from zoo.data import rle
from zoo.data.instances import Instance, to_instances
from zoo.reporting.drawing.detections import DrawShapes, draw_boxes, draw_objects
from zoo.serving.results.base import Result

# Masks are drawn from a grid of at most this side, which is far finer than the model's own.
_LONGEST_MASK_SIDE = 2400


class DetectionResult(Result):
    """Holds "boxes", `[N, 4]` as left, top, right, bottom, and "scores" and "classes", `[N]`."""

    _has_objects = True
    _fields: tuple[str, ...] = ()  # The further outputs that its instances keep.
    draw_shapes: DrawShapes = staticmethod(draw_boxes)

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
        return to_instances(self, self.size, self._fields)

    def to_dict(self) -> dict[str, Any]:
        has_masks = "instance_masks" in self
        return super().to_dict() | (
            {"masks": [e.mask for e in self.instances()]} if has_masks else {}
        )

    def _drawn(self) -> np.ndarray:
        step = -(-max(self.size) // _LONGEST_MASK_SIDE) if "instance_masks" in self else 1
        height, width = (-(-side // step) for side in self.size)
        boxes = self["boxes"] * np.tile([width / self.size[1], height / self.size[0]], 2)
        objects = to_instances({**self, "boxes": boxes}, (height, width), self._fields)
        return draw_objects(
            self.image, objects, self.class_names, (height, width), self.draw_shapes
        )
