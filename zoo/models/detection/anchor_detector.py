"""What RetinaNet and the R-CNNs share: a feature pyramid, anchors on it, and NMS."""

from collections.abc import Sequence

import keras
from keras import ops

from zoo.engine.phase import Losses
from zoo.models.detection.anchors import AnchorGenerator, Maps
from zoo.models.detection.detector import Detector, GroundTruth, Selection, pad_detections
from zoo.ops.backend import Size, Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.nms import batched_nms
from zoo.ops.indexing import gather, top_k

_PRE_NMS_TOP_K = 5000  # Pairs of a box and a class.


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
        detections = _select(*self._scored_boxes(maps, sizes), sizes, selection)
        return detections | self._predict_masks(maps, detections)

    def _head_losses(self, maps: Maps, ground_truth: GroundTruth, size: Size) -> Losses:
        raise NotImplementedError

    def _scored_boxes(self, maps: Maps, size: Tensor) -> tuple[Tensor, Tensor]:
        """Returns boxes, `[B, R, 1 or classes, 4]`, and their probabilities, `[B, R, classes]`."""
        raise NotImplementedError

    def _predict_masks(self, maps: Maps, detections: Tensors) -> Tensors:
        return {}


def _select(boxes: Tensor, scores: Tensor, size: Tensor, selection: Selection) -> Tensors:
    batch, regions, classes = ops.shape(scores)
    scores, pairs = top_k(
        ops.reshape(scores, (batch, regions * classes)),
        max(_PRE_NMS_TOP_K, 10 * selection.max_detections),
    )
    per_region = boxes.shape[2]
    boxes = ops.reshape(boxes, (batch, regions * per_region, 4))
    boxes = gather(boxes, pairs // classes if per_region == 1 else pairs, batch_dims=1)
    boxes, labels = box_ops.clip(ops.cast(boxes, "float32"), size), pairs % classes
    kept, scores = batched_nms(
        boxes,
        scores,
        labels,
        selection.max_detections,
        iou_threshold=selection.iou_threshold,
        score_threshold=selection.score_threshold,
        soft_sigma=selection.soft_nms_sigma,
    )
    boxes, labels = (gather(x, kept, batch_dims=1) for x in (boxes, labels))
    return pad_detections(boxes, scores, labels, selection.max_detections)
