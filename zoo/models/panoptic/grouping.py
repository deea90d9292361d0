"""Groups a network's output maps into segments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
from keras import ops

from zoo.errors import UserError
from zoo.ops.backend import Tensor
from zoo.ops.image import instances
from zoo.ops.image.resizing import resize, resized_argmax, size_of
from zoo.ops.indexing import argmax, gather
from zoo.ops.precision import WIDEST_FLOAT


class Segments(NamedTuple):
    """One image's classes and N instances, the most confident centre first.

    Attributes:
        labels: int32 `[H, W]` class ids, or the ignored label.
        instance_map: int32 `[H, W]`: 1 to N, or 0 for stuff and void.
        classes: int32 `[N]`.
        scores: `[N]`: the centre's height times the mean probability of the class.
        centers: `[N, 2]` as (y, x), in pixels of the heatmap.
    """

    labels: Tensor
    instance_map: Tensor
    classes: Tensor
    scores: Tensor
    centers: Tensor


@keras.saving.register_keras_serializable("zoo")
class Grouping(keras.layers.Layer):
    """The post-processing of a panoptic model. Lengths and areas are at the training scale.

    A call is Panoptic-DeepLab's way: each pixel of a thing joins the centre that it points at.

    Args:
        center_threshold: The height that a centre must pass.
        center_window: The side of the square in which it must be the highest.
        max_instances: At most this many are kept, the most confident first.
        stuff_area: A stuff class with fewer pixels becomes void.
        score_threshold: For EoMT, the probability of its class that a query must pass.
        overlap_threshold: For EoMT, the share of its own mask that a query must win from others.
    """

    def __init__(
        self,
        center_threshold: float = 0.1,
        center_window: int = 13,
        max_instances: int = 200,
        stuff_area: int = 0,
        score_threshold: float = 0.8,
        overlap_threshold: float = 0.8,
    ) -> None:
        super().__init__(name="grouping", dtype="float32")
        if center_window < 1 or center_window % 2 == 0:
            raise UserError(f"center_window must be odd and positive, not {center_window}.")
        self.center_threshold, self.center_window = center_threshold, center_window
        self.max_instances, self.stuff_area = max_instances, stuff_area
        self.score_threshold, self.overlap_threshold = score_threshold, overlap_threshold
        self.built = True

    def call(self, maps: Mapping[str, Tensor], is_thing: Tensor, *, void: int) -> Segments:
        """Groups the pixels of one image into segments.

        Args:
            maps: "center", a heatmap `[h, w]`; "logits", `[_, _, classes]` at any size; and at
                the output size, "offset", `[H, W, 2]` from each pixel to its centre.
            is_thing: Boolean `[classes]`.
            void: The label for pixels of a thing when there is no centre, and for small stuff.
        """
        logits, num_classes = maps["logits"], is_thing.shape[0]
        size, heatmap_size = size_of(maps["offset"]), size_of(maps["center"][..., None])
        labels = resized_argmax(logits, size)
        on_thing = gather(is_thing, labels)
        centers, heights = instances.peaks(
            maps["center"], self.center_threshold, self.center_window, self.max_instances
        )
        points = instances.pixel_grid(size, heatmap_size) + maps["offset"]
        instance_map = instances.assign(points, on_thing, centers)

        shape = ops.shape(heights)[0] + 1, num_classes
        votes = instances.pair_sums(ops.ones_like(labels), instance_map, labels, shape)
        confidence = ops.max(ops.softmax(logits), -1, keepdims=True)
        confidence = ops.cast(resize(confidence, size)[..., 0], WIDEST_FLOAT)
        confidence = instances.pair_sums(confidence, instance_map, labels, shape)[1:]
        classes = argmax(votes[1:], 1)
        areas = ops.sum(votes[1:], 1)
        confidence = gather(confidence, classes, batch_dims=1) / ops.cast(areas, WIDEST_FLOAT)
        scores = ops.minimum(heights, 1) * ops.cast(confidence, "float32")

        pixel_area = ops.prod(
            ops.cast(ops.array(heatmap_size), WIDEST_FLOAT)
            / ops.cast(ops.array(size), WIDEST_FLOAT)
        )
        is_kept = ~is_thing & (ops.cast(votes[0], WIDEST_FLOAT) * pixel_area >= self.stuff_area)
        labels = gather(ops.where(is_kept, ops.arange(num_classes, dtype="int32"), void), labels)
        has_pixels = areas > 0
        return Segments(
            ops.where(instance_map > 0, instances.paint(classes, instance_map), labels),
            instances.paint(ops.cumsum(ops.cast(has_pixels, "int32")), instance_map),
            *(values[has_pixels] for values in (classes, scores, centers)),
        )

    def get_config(self) -> dict[str, Any]:
        names = ["center_threshold", "center_window", "max_instances", "stuff_area"]
        names += ["score_threshold", "overlap_threshold"]
        return {name: getattr(self, name) for name in names}
