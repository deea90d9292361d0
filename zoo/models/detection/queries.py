"""Turns the queries of a transformer into detections."""

from keras import ops

from zoo.ops.backend import Size, Tensor
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.box_masks import reframe
from zoo.ops.indexing import top_k

_MASK_SIZE = 112  # A large object spans about as many cells of a query's mask.


def best_pairs(probabilities: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Picks the D = `count` best pairs of a query and a class from `[B, Q, classes]`.

    Returns their scores, highest first, their queries and their classes, each `[B, D]`. A query may
    appear twice, which helps AP.
    """
    batch, queries, classes = ops.shape(probabilities)
    scores, pairs = top_k(ops.reshape(probabilities, (batch, queries * classes)), count)
    return ops.cast(scores, "float32"), pairs // classes, pairs % classes


def masks_in_boxes(logits: Tensor, canvas_size: Size, boxes: Tensor) -> Tensor:
    """Crops mask logits over the canvas, `[B, D, h, w]`, to `boxes`, `[B, D', 4]`.

    Returns probabilities, `[B, D', 112, 112]`. Rows past D, and those of empty boxes, are 0.
    """
    missing = ops.shape(boxes)[1] - ops.shape(logits)[1]
    logits = ops.pad(ops.cast(logits, "float32"), [(0, 0), (0, missing), (0, 0), (0, 0)])
    canvas = box_ops.per_corner(canvas_size, "float32") * ops.array([0.0, 0, 1, 1], "float32")
    masks = ops.sigmoid(reframe(logits, ops.zeros_like(boxes) + canvas, boxes, _MASK_SIZE))
    return masks * ops.cast(box_ops.has_area(boxes), "float32")[..., None, None]
