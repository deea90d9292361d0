"""The result of a detector of keypoints."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.data.instances import Instance
from zoo.reporting.drawing.keypoints import draw_skeletons
from zoo.serving.results.detection import DetectionResult


class KeypointResult(DetectionResult):
    """Also holds "keypoints", `[N, K, 3]` as x, y and a score.

    Attributes:
        keypoint_names: The names of the K keypoints.
        skeleton: The pairs of keypoints that `plot` joins, by their places in the names.
    """

    _fields = ("keypoints",)
    keypoint_names: Sequence[str] = ()
    skeleton: Sequence[Sequence[int]] = ()

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"keypoint_names": list(self.keypoint_names)}

    def draw_shapes(
        self, pixels: np.ndarray, objects: Sequence[Instance], scale: np.ndarray, colors: np.ndarray
    ) -> None:
        """Does what `draw_boxes` does on uint8 `[H, W, 3]`, and adds the skeletons."""
        draw_skeletons(self.skeleton, pixels, objects, scale, colors)
