"""What RetinaNet and the R-CNNs share: a feature pyramid, anchors on it, and NMS."""

from collections.abc import Sequence

import keras
from keras import ops

from zoo.engine.phase import Losses
from zoo.models.detection.anchors import AnchorGenerator, Maps
from zoo.models.detection.detector import Detector, GroundTruth, Selection
from zoo.models.detection.selecting import select_detections
from zoo.ops.backend import Size, Tensor, Tensors

_CANDIDATES = 5000


class AnchorDetector(Detector):
    """A detector with anchors and NMS. A subclass passes a `feature_pyramid` and sets `anchors`."""

    pyramid: keras.Model
    anchors: AnchorGenerator

    def anchor_boxes(self, size: Sequence[int]) -> Tensor:
        """Returns all anchors, `[A, 4]`, of an image of `size`, (height, width)."""
        strides = [2 ** int(level[1:]) for level in self.pyramid.output]
        maps = {s: ops.zeros((1, *(-(-side // s) for side in size), 1)) for s in strides}
        return ops.concatenate([self.anchors.on(maps[stride], stride) for stride in strides])

    def _detection_losses(
        self, features: Tensors, ground_truth: GroundTruth, size: Size, training: bool
    ) -> Losses:
        return self._head_losses(self._maps(features), ground_truth, size)

    def _detect(self, features: Tensors, sizes: Tensor, selection: Selection) -> Tensors:
        maps = self._maps(features)
        boxes, scores = self._scored_boxes(maps, sizes)
        detections = select_detections(boxes, scores, sizes, selection, candidates=_CANDIDATES)
        return detections | self._predict_masks(maps, detections)

    def _head_losses(self, maps: Maps, ground_truth: GroundTruth, size: Size) -> Losses:
        raise NotImplementedError

    def _scored_boxes(self, maps: Maps, size: Tensor) -> tuple[Tensor, Tensor]:
        """Returns boxes, `[B, R, 1 or classes, 4]`, and their probabilities, `[B, R, classes]`."""
        raise NotImplementedError

    def _predict_masks(self, maps: Maps, detections: Tensors) -> Tensors:
        return {}
