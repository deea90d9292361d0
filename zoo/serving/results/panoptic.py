"""The result of a panoptic model, for an image or a frame."""

import base64
import io
from typing import Any

import numpy as np

from zoo.data import rle
from zoo.data.instances import Instance, regions
from zoo.data.writers.panoptic import write_depth
from zoo.errors import first_few
from zoo.models.panoptic.base import PanopticTaskModel
from zoo.reporting.drawing.segments import overlay_segments, with_depth
from zoo.serving.results.base import Input, Result


class PanopticResult(Result):
    """Holds "labels" and "instances", `[H, W]`, and "ids", "classes" and "scores", `[N]`."""

    _ignore_label, _max_depth = 255, 1.0

    def __init__(
        self,
        prediction: Any = (),
        item: Input | None = None,
        model: PanopticTaskModel | None = None,
    ) -> None:
        super().__init__(prediction, item, model.class_names if model else ())
        if model:
            self._ignore_label, self._max_depth = model.ignore_label, model.max_depth or 1.0

    @property
    def masks(self) -> np.ndarray:
        return self["instances"] == self["ids"][:, None, None]

    def instances(self) -> list[Instance]:
        stuff = (each for label, inside in self._stuff().items() for each in regions(inside, label))
        return [*self._things(), *stuff]

    def to_dict(self) -> dict[str, Any]:
        stuff = {self.class_names[n]: rle.encode(inside) for n, inside in self._stuff().items()}
        more: dict[str, Any] = {"masks": [each.mask for each in self._things()], "stuff": stuff}
        if "depth" in self:
            write_depth(content := io.BytesIO(), self["depth"])
            more["depth"] = base64.b64encode(content.getvalue()).decode()
        return super().to_dict() | more

    def _things(self) -> list[Instance]:
        rows = zip(*(self[key].tolist() for key in ("ids", "classes", "scores")), strict=True)
        return [Instance.of_mask(self["instances"] == n, label, score) for n, label, score in rows]

    def _stuff(self) -> dict[int, np.ndarray]:
        labels = np.where(self["instances"] == 0, self["labels"], self._ignore_label)
        return {n: labels == n for n in np.setdiff1d(labels, self._ignore_label).tolist()}

    def _drawn(self) -> np.ndarray:
        maps = self["labels"], self["instances"]
        picture = overlay_segments(self.image, *maps, self.class_names, self._ignore_label)
        return with_depth(picture, self["depth"], self._max_depth) if "depth" in self else picture

    def _summary(self) -> str:
        stuff = first_few(self.class_names[label] for label in self._stuff())
        return (
            f"{super()._summary()}; {stuff}"
            if self.names and stuff
            else stuff or super()._summary()
        )
