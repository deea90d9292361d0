"""Panoptic-DeepLab (Cheng et al., 2020)."""

from keras import ops

from zoo.models.panoptic.base import PanopticSegmenter
from zoo.models.panoptic.deeplab_base import PanopticDeepLabBase
from zoo.models.panoptic.grouping import Grouping
from zoo.models.registry import register
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.image.resizing import size_of
from zoo.ops.loops import map_batch


@register
class PanopticDeepLab(PanopticDeepLabBase, PanopticSegmenter):
    """Predicts classes, a heatmap of centres, and each pixel's offset to its centre.

    A call is `segment`. See `PanopticDeepLabBase` for the arguments.

    >>> model = models.PanopticDeepLab(3, models.ResNetMini(), things=[2], filters=8)
    >>> sorted(model.segment(np.zeros((1, 32, 64, 3), "uint8")))
    ['classes', 'count', 'ids', 'instances', 'labels', 'scores']
    """

    def segment(self, images: Tensor, grouping: Grouping | None = None) -> Tensors:
        """Segments RGB `[B, H, W, 3]`, with the outputs of `PanopticSegmenter.segment`."""
        scaled = self.to_training_scale(images)
        sizes = size_of(scaled), size_of(images)

        def decode_image(coarse: Tensors) -> Tensors:
            segments, maps = self._decode(coarse, *sizes, grouping)
            ids = ops.arange(ops.shape(segments.classes)[0], dtype="int32") + 1
            return self._pack_outputs(segments, ids, maps, grouping)

        coarse = self._heads(self.backbone.features(scaled, training=False), training=False)
        return map_batch(decode_image, coarse, self._output_dtypes())

    def _training_maps(self, batch: Tensors, training: bool) -> Tensors:
        features = self._features(self._padded(batch["image"]), training, batch)
        return self._heads(features, training)
