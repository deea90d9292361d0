"""From the queries of a transformer to a detector's answer."""

from typing import Any

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.box_masks import reframe
from zoo.ops.indexing import top_k

_MASK_SIZE = 112  # A large object spans about as many cells of a query's mask.


def best_pairs(probabilities: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The falling scores, the queries and the classes, `[B, D]`, of the best in `[B, Q, classes]`.

    A query may be named twice, which helps AP.
    """
    batch, queries, classes = ops.shape(probabilities)
    scores, pairs = top_k(ops.reshape(probabilities, (batch, queries * classes)), count)
    return ops.cast(scores, "float32"), pairs // classes, pairs % classes


def masks_in_boxes(logits: Tensor, canvas_size: Any, boxes: Tensor) -> Tensor:
    """From `[B, D, h, w]` over the canvas to probabilities that span `boxes`, `[B, D', 4]`.

    Rows past D, and those whose box has no area, are 0.
    """
    missing = ops.shape(boxes)[1] - ops.shape(logits)[1]
    logits = ops.pad(ops.cast(logits, "float32"), [(0, 0), (0, missing), (0, 0), (0, 0)])
    canvas = box_ops.per_corner(canvas_size, "float32") * ops.array([0.0, 0, 1, 1], "float32")
    masks = ops.sigmoid(reframe(logits, ops.zeros_like(boxes) + canvas, boxes, _MASK_SIZE))
    return masks * ops.cast(box_ops.has_area(boxes), "float32")[..., None, None]
