"""A dense detector of oriented boxes."""

import math
from typing import ClassVar

from keras import ops

from zoo.engine.phase import Losses
from zoo.layers.resizing import ToPaddedFit
from zoo.losses import LossTerm
from zoo.models.detection.dense import CANDIDATES, VOTING_IOU, DenseDetector
from zoo.models.detection.detector import GroundTruth, Selection, pad_detections
from zoo.models.detection.selecting import best_pairs
from zoo.models.heads.dense_heads import Branch
from zoo.models.registry import register
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection import oriented
from zoo.ops.detection.oriented_nms import oriented_nms
from zoo.ops.detection.points import Points
from zoo.ops.detection.task_aligned import Assignment
from zoo.ops.indexing import gather

_FIRST_SIDE, _MAX_LOG_SIDE = 3, 6.0  # In strides.
_MIRROR = -1, 1, 1, 1, -1, 1, -1  # The signs that a code takes.
_CODE_WEIGHTS = 1, 0.5, 0.5, 0.125, 0.125  # Of the log side and the two vectors.


@register
class OrientedDetector(DenseDetector):
    """`DenseDetector`, with boxes that may lie at any angle. It takes the same arguments.

    A batch also needs "oriented_boxes", `[B, N, 5]`: the centre's x and y, the width, the height,
    and radians clockwise on the screen. `detect` returns them too, with the longer side as the
    width. Its "boxes" are the upright ones around them.

    >>> model = models.OrientedDetector(2, models.ResNetMini(), filters=8, image_size=64)
    >>> tuple(model.detect(np.zeros((1, 40, 60, 3), "uint8"))["oriented_boxes"].shape)
    (1, 100, 5)
    """

    default_loss_weights: ClassVar = {"class": 0.5, "iou": 3.0, "code": 1.0}
    last_layers: ClassVar = {**DenseDetector.last_layers, "instance": r"^head/codes_"}
    own_outputs: ClassVar = {"oriented_boxes": oriented.OrientedBoxes()}
    takes_soft_targets = False
    resizing = ToPaddedFit  # Rounding a side to the stride would shear the boxes.

    def _location_branches(self) -> dict[str, Branch]:
        return {"codes": Branch(7)}

    def _locate(self, points: Points, outputs: Tensors) -> Tensors:
        """Returns each point's box as "codes", `[B, P, 7]`. Outputs of 0 are an upright square."""
        offsets, log_side, vectors = ops.split(outputs["codes"], [2, 3], axis=-1)
        log_side = ops.minimum(log_side, _MAX_LOG_SIDE) + ops.log(_FIRST_SIDE * points.strides)
        vectors += ops.array([0, 0, 1, 0], vectors.dtype)
        centres = points.centres + offsets * points.strides
        return {"codes": ops.concatenate([centres, log_side, vectors], axis=-1)}

    def _overlaps(self, points: Points, located: Tensors, truth: GroundTruth, cell: int) -> Tensor:
        true_boxes = truth.fields["oriented_boxes"]
        # A slanted square needs a cell's diagonal to be sure of holding a point.
        is_inside = oriented.contains(true_boxes, points.centres, min_side=math.sqrt(2) * cell)
        boxes = oriented.decode(ops.stop_gradient(located["codes"]))
        return ops.where(is_inside, oriented.gaussian_iou(true_boxes, boxes), 0)

    def _location_losses(
        self, located: Tensors, truth: GroundTruth, assigned: Assignment, count: Tensor
    ) -> Losses:
        """The IoU is what is scored. The codes give a gradient where thin boxes do not overlap."""
        is_object = (truth.classes >= 0)[..., None]
        true_boxes = ops.where(is_object, truth.fields["oriented_boxes"], 1)
        codes = assigned.gather(located["codes"])
        overlaps = oriented.iou(true_boxes, oriented.decode(codes))

        along, across = oriented.in_frame(true_boxes, codes[..., :2])
        sides = ops.maximum(true_boxes[..., 2:4], 4)
        gaps = ops.abs(codes - oriented.encode(true_boxes)[:, :, None])[..., 2:]
        errors = ops.abs(along) / sides[..., :1] + ops.abs(across) / sides[..., 1:]
        errors += ops.sum(gaps * ops.array(_CODE_WEIGHTS, gaps.dtype), axis=-1)
        return {
            "iou": LossTerm(ops.sum(assigned.targets * (1 - overlaps)), count),
            "code": LossTerm(ops.sum(assigned.targets * errors), count),
        }

    def _mirrored(self, located: Tensors, width: Tensor) -> Tensors:
        codes = located["codes"] * ops.array(_MIRROR, width.dtype)
        return {"codes": ops.concatenate([width + codes[..., :1], codes[..., 1:]], axis=-1)}

    def _select(
        self, located: Tensors, scores: Tensor, sizes: Tensor, selection: Selection
    ) -> Tensors:
        count = max(CANDIDATES * (1 + self.flip), 10 * selection.max_detections)
        scores, rows, labels = best_pairs(scores, count)
        codes = ops.cast(gather(located["codes"], rows, batch_dims=1), "float32")
        candidates = oriented.decode(codes)
        is_in_image = box_ops.has_area(box_ops.clip(oriented.upright(candidates), sizes))
        kept, kept_scores, votes = oriented_nms(
            candidates,
            ops.where(is_in_image, scores, 0),
            labels,
            selection.max_detections,
            iou_threshold=selection.iou_threshold,
            score_threshold=selection.score_threshold,
            soft_sigma=selection.soft_nms_sigma,
            voting_iou=VOTING_IOU,
        )
        boxes = oriented.canonical(oriented.decode(votes @ codes))
        return pad_detections(
            box_ops.clip(oriented.upright(boxes), sizes),
            kept_scores,
            gather(labels, kept, batch_dims=1),
            selection.max_detections,
        ) | {"oriented_boxes": boxes}
