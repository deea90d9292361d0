"""The second stage of the R-CNNs: a class, a better box and a mask for each region."""

import dataclasses

import keras
import tensorflow as tf
from keras import ops

from zoo.losses import LossTerm
from zoo.losses.detection import box_loss
from zoo.models.detection.detector import Maps, Truth
from zoo.models.heads.region_heads import BOX_CROP, MASK_CROP
from zoo.ops import boxes as box_ops
from zoo.ops.box_masks import reframe
from zoo.ops.kernels import use_tuned_kernels
from zoo.ops.matching import Matches, match
from zoo.ops.precision import at_least_float32
from zoo.ops.roi_align import roi_align

MASK_SIZE = 2 * MASK_CROP


@dataclasses.dataclass(frozen=True)
class Stage:
    """The rules of one box head.

    Attributes:
        name: Of the head, and the start of its losses' names.
        iou: From this overlap up, a region is its object's.
        coding: Weights on the box deltas, larger where the steps left to take are smaller.
    """

    name: str
    iou: float
    coding: tuple[float, float, float, float]

    def match(self, truth: Truth, regions: tf.Tensor) -> Matches:
        return match(truth.boxes, regions, self.iou, self.iou)

    def refine(self, regions: tf.Tensor, deltas: tf.Tensor) -> tf.Tensor:
        """From `[B, R, 4]` and `[B, R, K, 4]` to `[B, R, K, 4]`. Padding stays without area."""
        return box_ops.decode(tf.stop_gradient(deltas), regions[:, :, None], self.coding)

    def losses(
        self,
        logits: tf.Tensor,
        deltas: tf.Tensor,
        regions: tf.Tensor,
        matches: Matches,
        truth: Truth,
    ) -> dict[str, LossTerm]:
        """Both are averaged over all sampled regions."""
        object_index, is_positive, is_negative = matches
        objects = Truth(truth.boxes, truth.classes).of(object_index)
        labels = tf.where(is_positive, objects.classes, logits.shape[-1] - 1)
        counted = tf.cast(is_positive | is_negative, logits.dtype)
        cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        # With one box for all classes, that is each class's own.
        own_deltas = tf.gather(deltas, tf.minimum(labels, deltas.shape[2] - 1), batch_dims=2)
        targets = box_ops.encode(objects.boxes, regions, self.coding)
        misfit, count = box_loss(targets, own_deltas, is_positive), tf.reduce_sum(counted)
        return {
            f"{self.name}_class": LossTerm(tf.reduce_sum(counted * cross_entropy), count),
            f"{self.name}_bbox": LossTerm(tf.reduce_sum(misfit), count),
        }


def classify(head: keras.Model, maps: Maps, regions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """From `[B, R, 4]` to logits, `[B, R, classes + 1]`, and deltas, `[B, R, 1 or classes, 4]`."""
    rows = ops.shape(regions)[:2]
    logits, deltas = map(at_least_float32, head(_crops(maps, regions, BOX_CROP)))
    return (
        tf.reshape(logits, (*rows, logits.shape[-1])),
        tf.reshape(deltas, (*rows, deltas.shape[-1] // 4, 4)),
    )


def mask_logits(head: keras.Model, maps: Maps, regions: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    """Each region's mask for its class, `[B, R, 28, 28]`. The last classes may be -1, padding."""
    batch, count = ops.shape(classes)
    used = count
    if use_tuned_kernels():  # A CPU needs no static shapes, so it skips what is padding everywhere.
        used = tf.reduce_sum(tf.cast(tf.reduce_any(classes >= 0, axis=0), tf.int32))
        used = tf.maximum(used, 1)
    logits = at_least_float32(head(_crops(maps, regions[:, :used], MASK_CROP)))
    chosen = tf.one_hot(tf.reshape(classes[:, :used], [-1]), logits.shape[-1], dtype=logits.dtype)
    logits = tf.reshape(
        tf.einsum("rhwc,rc->rhw", logits, chosen), (batch, used, MASK_SIZE, MASK_SIZE)
    )
    logits = tf.pad(logits, [(0, 0), (0, count - used), (0, 0), (0, 0)])
    return tf.ensure_shape(logits, (*classes.shape, MASK_SIZE, MASK_SIZE))


def mask_loss(
    head: keras.Model, maps: Maps, regions: tf.Tensor, matches: Matches, truth: Truth
) -> LossTerm:
    """Cross-entropy, averaged over the pixels of the positive regions, which come first."""
    objects = truth.of(matches.object_index)
    logits = mask_logits(head, maps, regions, tf.where(matches.is_positive, objects.classes, -1))
    is_inside = reframe(objects.masks, objects.boxes, regions, MASK_SIZE) >= 0.5
    by_region = tf.reduce_mean(tf.nn.softplus(tf.where(is_inside, -logits, logits)), axis=(2, 3))
    counted = tf.cast(matches.is_positive, logits.dtype)
    return LossTerm(tf.reduce_sum(counted * by_region), tf.reduce_sum(counted))


def _crops(maps: Maps, regions: tf.Tensor, size: int) -> tf.Tensor:
    crops = roi_align(maps, regions, size)
    batch, count, *rest = ops.shape(crops)
    return tf.reshape(crops, (batch * count, *rest))
