"""Turns a detector's many scored boxes into its detections, by NMS."""

from keras import ops

from zoo.models.detection.detector import Selection, pad_detections
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.nms import batched_nms, vote_on_boxes
from zoo.ops.indexing import gather, top_k


def select_detections(
    boxes: Tensor,
    scores: Tensor,
    size: Tensor,
    selection: Selection,
    *,
    candidates: int,
    voting_iou: float | None = None,
) -> Tensors:
    """Returns the outputs of `Detector.detect`, for images that fill `size`, `[B, 1, 2]`.

    Args:
        boxes: `[B, R, 1 or classes, 4]`.
        scores: Probabilities, `[B, R, classes]`.
        candidates: NMS sees at least so many of the best pairs of a box and a class.
        voting_iou: Averages each detection with the candidates that overlap it by more than this.
    """
    batch, regions, classes = ops.shape(scores)
    scores, pairs = top_k(
        ops.reshape(scores, (batch, regions * classes)),
        max(candidates, 10 * selection.max_detections),
    )
    per_region = boxes.shape[2]
    boxes = ops.reshape(boxes, (batch, regions * per_region, 4))
    boxes = gather(boxes, pairs // classes if per_region == 1 else pairs, batch_dims=1)
    boxes, labels = box_ops.clip(ops.cast(boxes, "float32"), size), pairs % classes
    kept, kept_scores = batched_nms(
        boxes,
        scores,
        labels,
        selection.max_detections,
        iou_threshold=selection.iou_threshold,
        score_threshold=selection.score_threshold,
        soft_sigma=selection.soft_nms_sigma,
    )
    if voting_iou is None:
        kept_boxes = gather(boxes, kept, batch_dims=1)
    else:
        kept_boxes = vote_on_boxes(boxes, scores, labels, kept, voting_iou)
    kept_labels = gather(labels, kept, batch_dims=1)
    return pad_detections(kept_boxes, kept_scores, kept_labels, selection.max_detections)
