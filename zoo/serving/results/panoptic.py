"""The result of a panoptic model, for an image or a frame."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.data.instances import Instance
from zoo.data.writers.panoptic import write_depth
from zoo.errors import first_few
from zoo.models.panoptic.base import PanopticTaskModel, Tracker
from zoo.reporting.drawing.segments import overlay_segments, with_depth
from zoo.serving.results.base import Input, Result
from zoo.serving.results.label_maps import Runs, class_areas, runs_of


class PanopticResult(Result):
    """Holds "labels" and "instances", `[H, W]`, and "ids", "classes" and "scores", `[N]`."""

    _ignore_label, _max_depth, _has_tracks = 255, 1.0, False
    _has_objects = True
    _things: Sequence[int] = ()

    def __init__(
        self,
        prediction: Any = (),
        item: Input | None = None,
        model: PanopticTaskModel | None = None,
    ) -> None:
        super().__init__(prediction, item, model.class_names if model else ())
        if model:
            self._ignore_label, self._max_depth = model.ignore_label, model.max_depth or 1.0
            self._things, self._has_tracks = tuple(model.things), isinstance(model, Tracker)

    @property
    def masks(self) -> np.ndarray:
        return self["instances"] == self["ids"][:, None, None]

    def instances(self) -> list[Instance]:
        objects, stuff = self._segments()
        return objects + [each.instance(n) for n, mask in stuff.items() for each in mask.regions()]

    def to_dict(self) -> dict[str, Any]:
        objects, stuff = self._segments()
        more: dict[str, Any] = {
            "masks": [each.mask for each in objects],
            "stuff": {self.class_names[label]: mask.encoded() for label, mask in stuff.items()},
        }
        if "depth" in self:
            write_depth(content := io.BytesIO(), self["depth"])
            more["depth"] = base64.b64encode(content.getvalue()).decode()
        return super().to_dict() | more

    def _segments(self) -> tuple[list[Instance], dict[int, Runs]]:
        """Returns the objects, and the mask of each class outside them."""
        stuff, masks = runs_of(self["labels"], self["instances"])
        stuff.pop(self._ignore_label, None)
        empty = Runs(np.zeros((0, 2), int), self["labels"].shape)
        rows = zip(*(self[key].tolist() for key in ("ids", "classes", "scores")), strict=True)
        return [masks.get(n, empty).instance(label, score) for n, label, score in rows], stuff

    def _drawn(self) -> np.ndarray:
        picture = overlay_segments(
            self.image,
            self["labels"],
            self["instances"],
            self.class_names,
            self._things,
            self._ignore_label,
            self._has_tracks,
        )
        return with_depth(picture, self["depth"], self._max_depth) if "depth" in self else picture

    def summary(self) -> str:
        labels = class_areas(self["labels"], self["instances"])
        stuff = first_few(self.class_names[n] for n in labels if n != self._ignore_label)
        return (
            f"{super().summary()}; {stuff}" if self.names and stuff else stuff or super().summary()
        )
