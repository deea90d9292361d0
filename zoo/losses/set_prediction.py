"""The loss of a model that predicts a set of objects, one query for each (Carion et al., 2020).

Boxes are centre x and y, width and height, in 0..1 of the image. The queries come in G groups
of Q, and each group is to find every object (Chen et al., 2023). Most models have one group.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from keras import ops

from zoo.losses.detection import focal_loss
from zoo.losses.query_masks import QueryMasks, TrueMasks, mask_costs, mask_errors
from zoo.losses.term import LossTerm
from zoo.ops.backend import Tensor
from zoo.ops.detection.assignment import linear_sum_assignment
from zoo.ops.detection.boxes import from_cxcywh, iou_and_giou
from zoo.ops.indexing import argmax, gather
from zoo.ops.precision import dtype_of

_NO_OBJECT_WEIGHT = 0.1
_SCORE_EXPONENT = 0.25
_MIN_TARGET = 0.01


class SoftmaxClasses(NamedTuple):
    """DETR's class output: `log_probabilities`, `[B, G, Q, classes + 1]`, with "no object" last."""

    log_probabilities: Tensor

    def costs(self) -> Tensor:
        """Returns each query's matching cost for each class, `[B, G, Q, classes + 1]`."""
        return -ops.exp(self.log_probabilities)

    def loss(self, labels: Tensor, overlaps: Tensor | None) -> LossTerm:
        """Returns the cross-entropy for `labels`, `[B, G, Q]`, which are -1 for "no object"."""
        log_probabilities, is_object = self.log_probabilities, labels >= 0
        cross_entropy = -gather(
            log_probabilities,
            ops.where(is_object, labels, log_probabilities.shape[-1] - 1),
            batch_dims=3,
        )
        weights = ops.where(is_object, ops.ones_like(cross_entropy), _NO_OBJECT_WEIGHT)
        return LossTerm(ops.sum(weights * cross_entropy), ops.sum(weights))


class SigmoidClasses(NamedTuple):
    """RF-DETR's class output: `logits`, `[B, G, Q, classes]`, aware of IoU (Cai et al., 2023)."""

    logits: Tensor

    def costs(self) -> Tensor:
        """Returns each query's focal matching cost for each class, `[B, G, Q, classes]`."""
        ones = ops.ones_like(self.logits)
        return focal_loss(ones, self.logits) - focal_loss(0 * ones, self.logits)

    def loss(self, labels: Tensor, overlaps: Tensor) -> LossTerm:
        """Returns the loss for `labels` and the matched boxes' IoU `overlaps`, both `[B, G, Q]`."""
        logits, probabilities = self.logits, ops.sigmoid(self.logits)
        is_label = labels[..., None] == ops.arange(logits.shape[-1], dtype="int32")
        scores, overlaps = ops.stop_gradient(probabilities), ops.stop_gradient(overlaps[..., None])
        targets = scores**_SCORE_EXPONENT * overlaps ** (1 - _SCORE_EXPONENT)
        as_negative = ops.softplus(logits)
        as_positive = as_negative - ops.maximum(targets, _MIN_TARGET) * logits
        losses = ops.where(is_label, as_positive, ops.square(probabilities) * as_negative)
        return LossTerm(ops.sum(losses), ops.sum(ops.cast(labels >= 0, dtype_of(logits))))


class QueryOutputs(NamedTuple):
    """One decoder layer's prediction. `boxes` are `[B, G, Q, 4]`; `masks` have G x Q queries."""

    classes: SoftmaxClasses | SigmoidClasses
    boxes: Tensor | None = None
    masks: QueryMasks | None = None


class Objects(NamedTuple):
    """The ground truth. `classes` are `[B, N]`, with -1 for padding, and `boxes` `[B, N, 4]`."""

    classes: Tensor
    boxes: Tensor | None = None
    masks: TrueMasks | None = None


def set_losses(
    layers: Sequence[QueryOutputs],
    objects: Objects,
    cost_weights: Mapping[str, float],
    points: int | None = None,
) -> dict[str, LossTerm]:
    """Matches each layer's queries to the objects, and adds up the layers' mean losses.

    Args:
        cost_weights: The weights of the matching costs, by the losses' names.
        points: At how many points masks are compared. None uses all their cells.

    Returns:
        "class"; with boxes "bbox" and "giou"; and with masks "mask" and "mask_dice".
    """
    matches = hungarian_match(layers, objects, cost_weights, points)
    terms = [_losses(*pair, objects, points) for pair in zip(layers, matches, strict=True)]
    return {
        name: LossTerm(sum(layer[name].total for layer in terms), last.count)
        for name, last in terms[-1].items()
    }


def hungarian_match(
    layers: Sequence[QueryOutputs],
    objects: Objects,
    cost_weights: Mapping[str, float],
    points: int | None = None,
) -> list[Tensor]:
    """Returns, for each layer, the object index of each query, int32 `[B, G, Q]`, or -1."""
    by_layer = [_costs(layer, objects, points) for layer in layers]
    costs = ops.stack(
        [sum(cost_weights[k] * v for k, v in layer_costs.items()) for layer_costs in by_layer]
    )
    _, batch, groups, count, queries = ops.shape(costs)
    problems = len(layers) * batch * groups  # They are all solved at once.
    is_valid = ops.tile(objects.classes[None, :, None] >= 0, (len(layers), 1, groups, 1))
    matches = linear_sum_assignment(
        ops.reshape(costs, (problems, count, queries)), ops.reshape(is_valid, (problems, count))
    )
    return ops.unstack(ops.reshape(matches, (len(layers), batch, groups, queries)), len(layers))


def _costs(predicted: QueryOutputs, objects: Objects, points: int | None) -> dict[str, Tensor]:
    """Returns the matching costs by name, each `[B, G, N, Q]`."""
    by_class = ops.moveaxis(predicted.classes.costs(), -1, 1)
    by_object = gather(by_class, ops.maximum(objects.classes, 0), batch_dims=1)
    costs = {"class": by_object}
    if predicted.boxes is not None and objects.boxes is not None:
        true_boxes = objects.boxes[:, :, None, None]
        costs["bbox"], costs["giou"], _ = _box_errors(predicted.boxes[:, None], true_boxes)
    if predicted.masks and objects.masks:
        costs["mask"], costs["mask_dice"] = (
            ops.reshape(cost, ops.shape(by_object))
            for cost in mask_costs(predicted.masks, objects.masks, points)
        )
    return {name: ops.stop_gradient(ops.swapaxes(cost, 1, 2)) for name, cost in costs.items()}


def _losses(
    predicted: QueryOutputs, matches: Tensor, objects: Objects, points: int | None
) -> dict[str, LossTerm]:
    index, terms, overlaps = ops.maximum(matches, 0), {}, None
    if predicted.boxes is not None:
        *errors, overlaps = _box_errors(predicted.boxes, gather(objects.boxes, index, 1))
        terms["bbox"], terms["giou"] = (_mean(error, matches >= 0) for error in errors)
    if predicted.masks and objects.masks:
        (batch, groups, queries), count = ops.shape(matches), ops.shape(objects.classes)[1]
        is_match = matches[:, :, None] == ops.arange(count, dtype="int32")[:, None]
        firsts = ops.arange(groups, dtype="int32")[:, None] * queries
        matched_queries, has_query = (
            ops.reshape(x, (batch, groups * count))
            for x in (firsts + argmax(ops.cast(is_match, "int32"), 3), ops.any(is_match, 3))
        )
        terms["mask"], terms["mask_dice"] = (
            _mean(error, has_query)
            for error in mask_errors(predicted.masks.of(matched_queries), objects.masks, points)
        )
    labels = ops.where(matches >= 0, gather(objects.classes, index, batch_dims=1), -1)
    return {"class": predicted.classes.loss(labels, overlaps), **terms}


def _box_errors(boxes: Tensor, true_boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the L1 distance, 1 - GIoU, and the IoU."""
    overlap, generalized = iou_and_giou(from_cxcywh(boxes), from_cxcywh(true_boxes))
    return ops.sum(ops.abs(boxes - true_boxes), axis=-1), 1 - generalized, overlap


def _mean(values: Tensor, counts: Tensor) -> LossTerm:
    weights = ops.cast(counts, dtype_of(values))
    return LossTerm(ops.sum(weights * values), ops.sum(weights))
