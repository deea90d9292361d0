"""EoMT with a segment for each instance, and for each class of stuff."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from zoo.engine.phase import Batch, Losses
from zoo.errors import UserError
from zoo.layers.resizing import Canvas, ToBlackCanvas
from zoo.losses.query_masks import SegmentMasks
from zoo.losses.set_prediction import Objects
from zoo.models.backbones.backbone import Backbone
from zoo.models.eomt.base import EoMTBase, class_probabilities
from zoo.models.eomt.merging import merge_queries
from zoo.models.panoptic.base import PanopticSegmenter
from zoo.models.panoptic.grouping import Grouping
from zoo.models.registry import register
from zoo.ops.backend import Tensor, Tensors, tf
from zoo.ops.image.resizing import resize, size_of

_NUMBERS = 2**32  # More than an instance can have.


@register
class PanopticEoMT(EoMTBase, PanopticSegmenter):
    """EoMT for panoptic segmentation. `zoo panoptic` calls it `EoMT`.

    A compiled loss is added to its own, as in `EoMT`. `EoMTBase` and `PanopticTaskModel` have more
    arguments.

    >>> model = models.PanopticEoMT(3, models.ViT(width=64, depth=3), things=[2], queries=5)
    >>> sorted(model.segment(np.zeros((1, 32, 64, 3), "uint8")))
    ['classes', 'count', 'ids', 'instances', 'labels', 'scores']

    Args:
        grouping: Used where a call names no other.
    """

    grouping_settings = ("score_threshold", "overlap_threshold", "max_instances", "stuff_area")

    def __init__(
        self,
        num_classes: int,
        backbone: Backbone,
        *,
        grouping: Grouping | None = None,
        **shared: Any,
    ) -> None:
        super().__init__(num_classes, backbone, **shared)
        if self.max_depth:
            raise UserError("EoMT has no depth head. Leave max_depth out, or use PanopticDeepLab.")
        self.grouping = grouping or Grouping()
        self.max_segments = self.queries.shape[0]
        if self.square:
            resizer = self.to_training_scale
            self.to_training_scale = ToBlackCanvas(resizer.image_size, resizer.stride)
        self.supports_jit = False  # In `predict`, the scores decide how long a loop runs.
        self.build()

    def segment(self, images: Tensor, grouping: Grouping | None = None) -> Tensors:
        """Segments RGB `[B, H, W, 3]`, with the outputs of `PanopticSegmenter.segment`."""
        size, inputs = size_of(images), self.to_training_scale(images)
        scaled = inputs.images if isinstance(inputs, Canvas) else inputs
        scaled_size = self.to_training_scale.scaled_size(size) if self.square else size_of(scaled)

        def crop(logits: Tensor) -> Tensor:
            if not self.square:
                return logits
            return resize(logits, size_of(scaled))[:, : scaled_size[0], : scaled_size[1]]

        predicted = self.predictions(scaled)[-1]
        assert predicted.masks
        ratios = ops.cast(ops.array(scaled_size), "float32") / ops.cast(ops.array(size), "float32")
        return merge_queries(
            ops.cast(class_probabilities(predicted), "float32"),
            ops.cast(predicted.masks.logits(), "float32"),
            crop,
            size,
            grouping or self.grouping,
            self._is_thing(),
            self.ignore_label,
            ratios[0] * ratios[1],
        )

    def with_targets(self, sample: Mapping[str, Tensor]) -> Tensors:
        """Numbers the segments of one augmented sample, for `Dataset.map`.

        A batch that lacks this gets it inside the training step, where XLA cannot compile it.
        Crowds are void, as are the lowest instances in an image with more segments than queries.

        Args:
            sample: "image", `[H, W, 3]`; and int `[H, W]` maps "mask" and "instances", in which 0
                is stuff or a crowd.
        """
        sample, length = self._checked(sample), self.queries.shape[0]
        labels, numbers = (tf.cast(sample[key], tf.int64) for key in self.label_keys)
        is_known = (labels != self.ignore_label) & (labels >= 0) & (labels < self.num_classes)
        is_thing = tf.gather(self._is_thing(), tf.where(is_known, labels, 0))
        keys = labels * _NUMBERS + tf.where(is_thing, numbers, 0)
        keys = tf.where(is_known & ~(is_thing & (numbers == 0)), keys, -1)
        unique_keys, indices = tf.unique(
            tf.pad(tf.reshape(keys, [-1]), [(1, 0)], constant_values=-1)
        )
        # Void has the index 0, and stays first. Stuff goes next, so that it is never left out.
        order = tf.argsort(
            tf.cast((unique_keys > 0) & (unique_keys % _NUMBERS > 0), tf.int32), stable=True
        )
        ids = tf.gather(tf.math.invert_permutation(order), indices[1:]) - 1
        ids = tf.reshape(ids, tf.shape(labels))
        classes = tf.cast(tf.gather(unique_keys, order[1 : length + 1]) // _NUMBERS, tf.int32)
        classes = tf.pad(classes, [(0, length - tf.size(classes))], constant_values=-1)
        return sample | {
            "segments": tf.ensure_shape(tf.where(ids < length, ids, -1), sample["image"].shape[:2]),
            "segment_classes": tf.ensure_shape(classes, [length]),
        }

    def compute_losses(self, batch: Batch, training: bool) -> Losses:
        """Returns the losses "class", "mask" and "mask_dice". Compiled losses are semantic."""
        batch = self._with_checked_classes(self.unpack(batch)[0])
        if "segments" not in batch:
            batch = self._batch_with_targets(batch)
        masks = SegmentMasks(batch["segments"], self.queries.shape[0])
        objects = Objects(batch["segment_classes"], masks=masks)
        return self._segment_losses(batch, batch["image"], batch["mask"], objects, training)

    def get_config(self) -> dict[str, Any]:
        grouping = keras.saving.serialize_keras_object(self.grouping)
        return {**super().get_config(), "grouping": grouping}
