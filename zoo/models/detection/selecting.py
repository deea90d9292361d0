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
    further: Tensors | None = None,
) -> Tensors:
    """Returns the outputs of `Detector.detect`, for images that fill `size`, `[B, 1, 2]`.

    Args:
        boxes: `[B, R, 1 or classes, 4]`.
        scores: Probabilities, `[B, R, classes]`.
        candidates: NMS sees at least so many of the best pairs of a box and a class.
        voting_iou: Averages each detection with the candidates that overlap it by more than this.
        further: More values of each region, `[B, R, ...]`. The detections get those of their own.
    """
    (batch, regions, classes), per_region = ops.shape(scores), boxes.shape[2]
    scores, rows, labels = best_pairs(scores, max(candidates, 10 * selection.max_detections))
    boxes = ops.reshape(boxes, (batch, regions * per_region, 4))
    boxes = gather(boxes, rows if per_region == 1 else rows * classes + labels, batch_dims=1)
    boxes = box_ops.clip(ops.cast(boxes, "float32"), size)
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
    kept_rows, kept_labels = (gather(each, kept, batch_dims=1) for each in (rows, labels))
    more = {name: gather(each, kept_rows, batch_dims=1) for name, each in (further or {}).items()}
    return pad_detections(kept_boxes, kept_scores, kept_labels, selection.max_detections) | more


def best_pairs(scores: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Picks the N <= `count` best pairs of a region and a class, from `[B, R, classes]`.

    Returns:
        Their scores, their regions and their classes, each `[B, N]`.
    """
    batch, regions, classes = ops.shape(scores)
    flat = ops.reshape(scores, (batch, regions * classes))
    scores, pairs = top_k(flat, count)
    return scores, pairs // classes, pairs % classes
