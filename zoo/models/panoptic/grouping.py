"""Groups a network's output maps into segments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
from keras import ops

from zoo.errors import UserError
from zoo.ops.backend import Size, Tensor, Tensors
from zoo.ops.image import instances
from zoo.ops.image.resizing import size_of
from zoo.ops.image.strips import Strip, map_strips
from zoo.ops.indexing import argmax, gather, segment_sum
from zoo.ops.precision import WIDEST_FLOAT

_VALUES_PER_PIXEL = 16  # Apart from the logits: points, offsets, distances and their copies.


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

    def call(
        self, maps: Mapping[str, Tensor], is_thing: Tensor, *, void: int, size: Size | None = None
    ) -> Segments:
        """Groups the pixels of one image into segments.

        Args:
            maps: "center", a heatmap `[h, w]`; and at any size "logits", `[_, _, classes]`, and
                "offset", `[_, _, 2]` from each pixel to its centre.
            is_thing: Boolean `[classes]`.
            void: The label for pixels of a thing when there is no centre, and for small stuff.
            size: The (H, W) of the output. By default that of "offset".
        """
        logits, num_classes = maps["logits"], is_thing.shape[0]
        size = size_of(maps["offset"]) if size is None else size
        heatmap_size = size_of(maps["center"][..., None])
        centers, heights = instances.peaks(
            maps["center"], self.center_threshold, self.center_window, self.max_instances
        )

        def vote(strip: Strip) -> Tensors:
            labels = argmax(strip.resize(logits), -1)
            grid = instances.pixel_grid(size, heatmap_size, strip.columns)
            points = grid + strip.resize(maps["offset"])
            instance_map = instances.assign(points, gather(is_thing, labels), centers)
            return {"cells": instance_map * num_classes + labels}

        # Each pixel votes in a table with a row for each instance, and a column for each class.
        shape = ops.shape(heights)[0] + 1, num_classes
        cells = map_strips(vote, size, num_classes + _VALUES_PER_PIXEL, {"cells": "int32"})["cells"]

        votes = ops.reshape(segment_sum(ops.ones_like(cells), cells, shape[0] * num_classes), shape)
        classes, areas = argmax(votes[1:], 1), ops.sum(votes[1:], 1)
        confidence = _summed_confidence(logits, cells, classes) / ops.cast(areas, WIDEST_FLOAT)
        scores = ops.minimum(heights, 1) * ops.cast(confidence, "float32")

        def painted(table: Tensor) -> Tensor:
            return gather(ops.reshape(ops.broadcast_to(table, shape), (-1,)), cells)

        pixel_area = ops.prod(
            ops.cast(ops.array(heatmap_size), WIDEST_FLOAT)
            / ops.cast(ops.array(size), WIDEST_FLOAT)
        )
        is_kept = ~is_thing & (ops.cast(votes[0], WIDEST_FLOAT) * pixel_area >= self.stuff_area)
        stuff = ops.where(is_kept, ops.arange(num_classes, dtype="int32"), void)
        has_pixels = areas > 0
        return Segments(
            painted(ops.concatenate([stuff[None], ops.tile(classes[:, None], (1, num_classes))])),
            painted(ops.pad(ops.cumsum(ops.cast(has_pixels, "int32")), [(1, 0)])[:, None]),
            *(values[has_pixels] for values in (classes, scores, centers)),
        )

    def get_config(self) -> dict[str, Any]:
        names = ["center_threshold", "center_window", "max_instances", "stuff_area"]
        names += ["score_threshold", "overlap_threshold"]
        return {name: getattr(self, name) for name in names}


def _summed_confidence(logits: Tensor, cells: Tensor, classes: Tensor) -> Tensor:
    """Adds up the confidence of the pixels that voted for their instance's class, to `[N]`.

    Args:
        logits: `[h, w, C]`.
        cells: `[H, W]`: each pixel's instance times C, plus the class that it voted for.
        classes: `[N]`, those of the instances.
    """
    highest, num_classes = ops.max(ops.softmax(logits), -1, keepdims=True), logits.shape[-1]

    def by_column(strip: Strip) -> Tensors:
        own = strip.crop(cells)
        numbers, labels = own // num_classes, own % num_classes
        numbers = ops.where(labels == instances.paint(classes, numbers), numbers, 0)
        confidence = ops.cast(strip.resize(highest)[..., 0], WIDEST_FLOAT)
        shape = ops.shape(classes)[0] + 1, ops.shape(own)[1]
        columns = ops.arange(shape[1], dtype="int32")
        return {"sums": instances.pair_sums(confidence, numbers, columns, shape)}

    sums = map_strips(by_column, ops.shape(cells), _VALUES_PER_PIXEL, {"sums": WIDEST_FLOAT})
    return ops.sum(sums["sums"][1:], axis=1)
