"""EoMT with one segment for each class."""

from typing import Any

from keras import ops

from zoo.engine.label_errors import checked_classes
from zoo.engine.phase import Batch, Losses
from zoo.engine.stock_losses import ignored_labels
from zoo.errors import UserError
from zoo.losses.query_masks import SegmentMasks
from zoo.losses.set_prediction import Objects
from zoo.models.backbones.backbone import Backbone
from zoo.models.eomt.base import EoMTBase, class_logits
from zoo.models.registry import register
from zoo.models.segmentation.segmenter import Segmenter
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.image.crops import sliding_window
from zoo.ops.image.instances import areas_by_image


@register
class EoMT(EoMTBase, Segmenter):
    """EoMT for semantic segmentation.

    A pixel's score for a class is the sum of the queries' masks, by their probability of it.
    `EoMTBase` and `Segmenter` have the arguments. A compiled loss is added to its own, and takes
    those scores' logarithms as logits. The label that it ignores, or else 255, is void for all.

    >>> model = models.EoMT(3, models.ViT(width=64, depth=3), queries=5)
    >>> tuple(model.segment(np.zeros((1, 40, 60, 3), "uint8"))["labels"].shape)
    (1, 40, 60)
    """

    def __init__(
        self, num_classes: int, backbone: Backbone, *, queries: int = 100, **shared: Any
    ) -> None:
        super().__init__(num_classes, backbone, None, queries=queries, **shared)
        self.to_training_scale.like_pillow = self.square
        self.build()

    def compute_losses(self, batch: Batch, training: bool) -> Losses:
        """Returns the losses "class", "mask" and "mask_dice", and any compiled ones."""
        images, labels, sample_weight = self.unpack(batch)
        if sample_weight is not None:
            raise UserError("EoMT learns from whole segments, and takes no sample weights.")
        ignored = ignored_labels(self.compile_options.losses.values())
        ignored = {255} if ignored is None else ignored
        labels = checked_classes(labels, self.num_classes, ignored)
        ids = ops.cast(labels[..., 0] if len(labels.shape) == 4 else labels, "int32")
        length = self.num_classes
        is_void = (ids < 0) | (ids >= length)
        for label in ignored:
            is_void |= ids == label
        is_there = areas_by_image(ops.where(is_void, length, ids), length) > 0
        classes = ops.where(is_there, ops.arange(length, dtype="int32"), -1)
        objects = Objects(classes, masks=SegmentMasks(ops.where(is_void, -1, ids), length))
        return self._segment_losses(batch, images, labels, objects, training)

    def _coarse_logits(self, images: Tensor, training: bool | None, batch: Batch = None) -> Tensors:
        def network(images: Tensor) -> Tensor:
            return class_logits(self.predictions(images)[-1])

        size, patch = self.to_training_scale.image_size, self.to_training_scale.stride
        if not (self.square and size):
            return {"logits": network(images)}
        crop, cells = [max(side // patch, 1) * patch for side in size], 2**self.upscale_blocks
        scores = sliding_window(lambda crops: ops.exp(network(crops)), images, crop, patch, cells)
        return {"logits": ops.log(scores)}
