"""The second stage of the R-CNNs: a class, a better box and a mask for each region."""

import dataclasses

import keras
from keras import ops

from zoo.losses import LossTerm
from zoo.losses.detection import box_loss
from zoo.models.detection.anchors import Maps
from zoo.models.detection.detector import GroundTruth
from zoo.models.heads.region_heads import BOX_CROP, MASK_CROP
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.detection import boxes as box_ops
from zoo.ops.detection.box_masks import reframe
from zoo.ops.detection.matching import Matches, match
from zoo.ops.detection.roi_align import roi_align
from zoo.ops.indexing import ensure_shape, gather
from zoo.ops.kernels import use_portable_kernels, use_tuned_kernels
from zoo.ops.precision import at_least_float32

MASK_SIZE = 2 * MASK_CROP


@dataclasses.dataclass(frozen=True)
class Stage:
    """The settings of one box head.

    Attributes:
        name: The head's name, and the prefix of its losses' names.
        iou: A region is positive from this IoU with an object up.
        box_weights: Weights on the box deltas, larger where the steps left to take are smaller.
    """

    name: str
    iou: float
    box_weights: tuple[float, float, float, float]

    def match(self, ground_truth: GroundTruth, regions: Tensor) -> Matches:
        """Matches regions, `[B, R, 4]`, to the objects at this stage's IoU."""
        return match(ground_truth.boxes, regions, self.iou, self.iou)

    def refine(self, regions: Tensor, deltas: Tensor) -> Tensor:
        """Applies deltas `[B, R, K, 4]` to regions `[B, R, 4]`, to boxes `[B, R, K, 4]`.

        K is 1 or the number of classes. Padding stays without area.
        """
        return box_ops.decode(ops.stop_gradient(deltas), regions[:, :, None], self.box_weights)

    def losses(
        self,
        logits: Tensor,
        deltas: Tensor,
        regions: Tensor,
        matches: Matches,
        ground_truth: GroundTruth,
    ) -> dict[str, LossTerm]:
        """Returns the class and box losses, both averaged over all sampled regions.

        It takes logits `[B, R, classes + 1]`, deltas `[B, R, K, 4]` and regions `[B, R, 4]`.
        """
        object_index, is_positive, is_negative = matches
        objects = GroundTruth(ground_truth.boxes, ground_truth.classes).of(object_index)
        labels = ops.where(is_positive, objects.classes, logits.shape[-1] - 1)
        counted = ops.cast(is_positive | is_negative, logits.dtype)
        cross_entropy = ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)
        # With one box for all classes, that is each class's own.
        own_deltas = gather(deltas, ops.minimum(labels, deltas.shape[2] - 1), batch_dims=2)
        targets = box_ops.encode(objects.boxes, regions, self.box_weights)
        distance, count = box_loss(targets, own_deltas, is_positive), ops.sum(counted)
        return {
            f"{self.name}_class": LossTerm(ops.sum(counted * cross_entropy), count),
            f"{self.name}_bbox": LossTerm(ops.sum(distance), count),
        }


def classify(head: keras.Model, maps: Maps, regions: Tensor) -> tuple[Tensor, Tensor]:
    """Runs a box head on regions `[B, R, 4]`.

    Returns logits, `[B, R, classes + 1]`, and deltas, `[B, R, 1 or classes, 4]`.
    """
    rows = ops.shape(regions)[:2]
    logits, deltas = map(at_least_float32, head(_crops(maps, regions, BOX_CROP)))
    return (
        ops.reshape(logits, (*rows, logits.shape[-1])),
        ops.reshape(deltas, (*rows, deltas.shape[-1] // 4, 4)),
    )


def mask_logits(head: keras.Model, maps: Maps, regions: Tensor, classes: Tensor) -> Tensor:
    """Returns the mask logits, `[B, R, 28, 28]`, of regions `[B, R, 4]` for classes `[B, R]`.

    The last classes may be -1, for padding.
    """
    batch, count = ops.shape(classes)
    used = count
    # Where shapes need not be static, it skips what is padding everywhere.
    if use_tuned_kernels() or (use_portable_kernels() and classes.shape[0] is None):
        used = ops.sum(ops.cast(ops.any(classes >= 0, axis=0), "int32"))
        used = ops.maximum(used, 1)
    logits = at_least_float32(head(_crops(maps, regions[:, :used], MASK_CROP)))
    chosen = ops.one_hot(ops.reshape(classes[:, :used], [-1]), logits.shape[-1], dtype=logits.dtype)
    logits = ops.reshape(
        ops.einsum("rhwc,rc->rhw", logits, chosen), (batch, used, MASK_SIZE, MASK_SIZE)
    )
    logits = ops.pad(logits, [(0, 0), (0, count - used), (0, 0), (0, 0)])
    return ensure_shape(logits, (*classes.shape, MASK_SIZE, MASK_SIZE))


def predict_masks(head: keras.Model, maps: Maps, boxes: Tensor, classes: Tensor) -> Tensors:
    """Returns "instance_masks", `[B, D, 28, 28]`, for boxes `[B, D, 4]` and classes `[B, D]`."""
    probabilities = ops.sigmoid(mask_logits(head, maps, boxes, classes))
    return {"instance_masks": ops.where(classes[..., None, None] >= 0, probabilities, 0)}


def mask_loss(
    head: keras.Model, maps: Maps, regions: Tensor, matches: Matches, ground_truth: GroundTruth
) -> LossTerm:
    """Returns the mask cross-entropy of the positive ones among regions `[B, R, 4]`.

    The positive regions must come first.
    """
    objects = ground_truth.of(matches.object_index)
    logits = mask_logits(head, maps, regions, ops.where(matches.is_positive, objects.classes, -1))
    is_inside = reframe(objects.masks, objects.boxes, regions, MASK_SIZE) >= 0.5
    by_region = ops.mean(ops.softplus(ops.where(is_inside, -logits, logits)), axis=(2, 3))
    counted = ops.cast(matches.is_positive, logits.dtype)
    return LossTerm(ops.sum(counted * by_region), ops.sum(counted))


def _crops(maps: Maps, regions: Tensor, size: int) -> Tensor:
    crops = roi_align(maps, regions, size)
    batch, count, *rest = ops.shape(crops)
    return ops.reshape(crops, (batch * count, *rest))
