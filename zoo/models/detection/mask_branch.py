"""Masks for a detector that has no proposals. The head learns from the true boxes."""

import keras
from keras import ops

from zoo.losses import LossTerm
from zoo.models.detection.anchors import Maps
from zoo.models.detection.detector import GroundTruth
from zoo.models.detection.roi_heads import MASK_SIZE, mask_logits, predict_masks
from zoo.ops import random
from zoo.ops.backend import Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.box_masks import reframe
from zoo.ops.indexing import top_k

_OBJECTS_PER_IMAGE = 16
_JITTER = 0.1  # Of a side. Predicted boxes are loose too.


def true_box_mask_loss(
    head: keras.Model, maps: Maps, ground_truth: GroundTruth, training: bool
) -> LossTerm:
    """Returns cross-entropy plus Dice loss, for a head with one mask for all classes.

    In training, it takes a random few of each image's objects, and shifts their boxes' edges.
    """
    dtype, is_random = ground_truth.boxes.dtype, training and random.in_step()
    ranks = ops.cast(ground_truth.classes >= 0, "float32")
    if is_random:
        ranks *= random.uniform(ops.shape(ranks))
    objects = ground_truth.of(top_k(ranks, _OBJECTS_PER_IMAGE)[1])  # Padding comes last.
    regions = objects.boxes
    if is_random:
        shifts = ops.cast(2 * random.uniform(ops.shape(regions)) - 1, dtype)
        regions += _JITTER * shifts * ops.tile(box_ops.sides(regions), (1, 1, 2))

    logits = mask_logits(head, maps, regions, ops.minimum(objects.classes, 0))
    targets = reframe(objects.masks, objects.boxes, regions, MASK_SIZE)
    cross_entropy = ops.mean(ops.softplus(logits) - targets * logits, axis=(2, 3))
    masks = ops.sigmoid(logits)
    dice = (2 * ops.sum(masks * targets, (2, 3)) + 1) / (ops.sum(masks + targets, (2, 3)) + 1)
    counted = ops.cast(objects.classes >= 0, logits.dtype)
    return LossTerm(ops.sum(counted * (cross_entropy + 1 - dice)), ops.sum(counted))


def with_masks(head: keras.Model, maps: Maps, detections: Tensors) -> Tensors:
    """Adds "instance_masks", `[B, D, 28, 28]`, to the outputs of `detect`."""
    one_class = ops.minimum(detections["classes"], 0)
    return detections | predict_masks(head, maps, detections["boxes"], one_class)
