"""Panoptic-DeepLab (Cheng et al., 2020)."""

import tensorflow as tf

from zoo.models.panoptic.base import PanopticModel
from zoo.models.panoptic.grouping import Grouping
from zoo.models.panoptic.targets import Tensors
from zoo.models.registry import register


@register
class PanopticDeepLab(PanopticModel):
    """Predicts classes, a heatmap of centres, and each pixel's offset to its centre.

    A call is `segment`. See `PanopticModel` for the arguments.
    """

    def call(self, images: tf.Tensor) -> Tensors:
        return self.segment(images)

    def segment(self, images: tf.Tensor, grouping: Grouping | None = None) -> Tensors:
        """Segments images of any size. Evaluation, prediction and export all come through here.

        Args:
            images: RGB `[B, H, W, 3]` in 0..255.

        Returns:
            "labels", int32 `[B, H, W]`; "instances", likewise, numbered from 1 with 0 for stuff and
            void; and their "ids", "classes" and "scores", `[B, max_instances]`, of which the first
            "count", `[B]`, are real. With a depth head, "depth" in metres, `[B, H, W]`.
        """
        scaled = self.to_training_scale(images)
        sizes = tf.shape(scaled)[1:3], tf.shape(images)[1:3]

        @tf.autograph.experimental.do_not_convert
        def answer(coarse: Tensors) -> Tensors:
            found, maps = self._decode(coarse, *sizes, grouping)
            return self._answer(found, tf.range(tf.size(found.classes)) + 1, maps, grouping)

        coarse = self._heads(self.backbone.features(scaled, training=False), training=False)
        return tf.map_fn(
            answer, coarse, parallel_iterations=1, fn_output_signature=self._answer_types()
        )

    def _training_maps(self, batch: Tensors, training: bool) -> Tensors:
        features = self._features(self._padded(batch["image"]), training, batch)
        return self._heads(features, training)
