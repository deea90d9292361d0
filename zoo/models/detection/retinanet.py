"""RetinaNet (Lin et al., 2017)."""

from collections.abc import Sequence
from typing import Any, ClassVar

import tensorflow as tf

from zoo.engine.phase import Losses
from zoo.errors import UserError
from zoo.losses import LossTerm
from zoo.losses.detection import box_loss, focal_loss
from zoo.models.backbones.backbone import Backbone
from zoo.models.detection.anchored import CODING, AnchorShapes, joined
from zoo.models.detection.detector import Detector, Maps, Truth
from zoo.models.heads.anchor_heads import retinanet_head
from zoo.models.heads.fpn import feature_pyramid
from zoo.models.registry import register
from zoo.models.task import require_backbone
from zoo.ops import boxes as box_ops
from zoo.ops import replicas
from zoo.ops.matching import match

_OCTAVE = (1, 2 ** (1 / 3), 2 ** (2 / 3))
_POSITIVE_IOU, _NEGATIVE_IOU = 0.5, 0.4


@register
class RetinaNet(Detector):
    """One stage: each anchor of P3 to P7 gets classes and a box. `Detector` has more arguments.

    Args:
        filters: The width of the pyramid and the head.
        depth: The convs in each of the head's two towers.
        norm: "group" adds group norm to the towers, with which they learn faster.
        anchor_scale: The side of a level's smallest anchor, in strides.
        anchor_ratios: Height over width.
        anchors_per_object: Gives every object at least so many anchors, and the weight of just so
            many. Without it, a small object teaches far less than a large one.
        alpha, gamma: Of the focal loss.
    """

    last_layers: ClassVar = {"semantic": r"^head/logits/", "instance": r"^head/deltas/"}

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        filters: int = 256,
        depth: int = 4,
        norm: str | None = None,
        anchor_scale: float = 4.0,
        anchor_ratios: Sequence[float] = (0.5, 1.0, 2.0),
        anchors_per_object: int | None = None,
        alpha: float = 0.25,
        gamma: float = 2.0,
        **shared: Any,
    ) -> None:
        if norm not in (None, "group"):
            raise UserError(f"norm must be None or 'group', not {norm!r}: levels share the head.")
        arguments = {
            "filters": filters,
            "depth": depth,
            "norm": norm,
            "anchor_scale": anchor_scale,
            "anchor_ratios": list(anchor_ratios),
            "anchors_per_object": anchors_per_object,
            "alpha": alpha,
            "gamma": gamma,
        }
        pyramid = feature_pyramid(
            require_backbone(backbone), range(3, 8), filters, learns_extra_levels=True
        )
        super().__init__(num_classes, backbone, pyramid, arguments, **shared)
        self.anchors = AnchorShapes([anchor_scale * step for step in _OCTAVE], anchor_ratios)
        self.head = retinanet_head(filters, depth, norm, self.anchors.count, num_classes)
        self._anchors_per_object = anchors_per_object
        self._alpha, self._gamma = alpha, gamma
        self.build()

    def _task_losses(self, maps: Maps, truth: Truth, size: tf.Tensor) -> Losses:
        anchors, logits, deltas = joined(self.anchors.run(self.head, maps))
        object_index, is_positive, is_negative = match(
            truth.boxes,
            anchors,
            _POSITIVE_IOU,
            _NEGATIVE_IOU,
            keep_best=self._anchors_per_object or 1,
        )
        objects = truth.of(object_index)
        wanted = tf.one_hot(
            tf.where(is_positive, objects.classes, -1), self.num_classes, dtype=logits.dtype
        )
        positives = tf.cast(is_positive, logits.dtype)
        if self._anchors_per_object:
            positives *= self._anchors_per_object / _anchors_of_own_object(
                positives, object_index, truth
            )
        by_anchor = tf.reduce_sum(focal_loss(wanted, logits, self._alpha, self._gamma), axis=-1)
        misfit = box_loss(box_ops.encode(objects.boxes, anchors, CODING), deltas, is_positive)
        # One more over all replicas, so that a batch without objects still teaches background.
        count = tf.reduce_sum(positives) + 1 / replicas.count()
        return {
            "class": LossTerm(
                tf.reduce_sum(
                    by_anchor * tf.where(is_negative, tf.ones_like(positives), positives)
                ),
                count,
            ),
            "bbox": LossTerm(tf.reduce_sum(misfit * positives), count),
        }

    def _candidates(self, maps: Maps, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        anchors, logits, deltas = joined(self.anchors.run(self.head, maps))
        return box_ops.decode(deltas, anchors, CODING)[:, :, None], tf.sigmoid(logits)


def _anchors_of_own_object(
    positives: tf.Tensor, object_index: tf.Tensor, truth: Truth
) -> tf.Tensor:
    """For each anchor, `[B, A]`, how many positive ones its object has; at least 1."""
    owners = tf.one_hot(object_index, tf.shape(truth.classes)[1], dtype=positives.dtype)
    counts = tf.einsum("ba,ban->bn", positives, owners)
    return tf.gather(tf.maximum(counts, 1), object_index, batch_dims=1)
