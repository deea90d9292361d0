"""From a network's maps to segments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from zoo.errors import UserError
from zoo.ops import instances
from zoo.ops.resizing import resize, resized_argmax


class Segments(NamedTuple):
    """One image's classes and N instances, the most confident centre first.

    Attributes:
        labels: int32 `[H, W]` class ids, or the ignored label.
        owners: int32 `[H, W]`: 1 to N, or 0 for stuff and void.
        classes: int32 `[N]`.
        scores: `[N]`: the centre's height times the mean probability of the class.
        centers: `[N, 2]` as (y, x), in pixels of the heatmap.
    """

    labels: tf.Tensor
    owners: tf.Tensor
    classes: tf.Tensor
    scores: tf.Tensor
    centers: tf.Tensor


@keras.saving.register_keras_serializable("zoo")
class Grouping(keras.layers.Layer):
    """Joins each pixel of a thing to the centre that it points at. Lengths are the heatmap's.

    Args:
        center_threshold: The height that a centre must pass.
        center_window: The side of the square in which it must be the highest.
        max_instances: Only so many centres are kept, the highest.
        stuff_area: A stuff class with fewer pixels becomes void.
    """

    def __init__(
        self,
        center_threshold: float = 0.1,
        center_window: int = 13,
        max_instances: int = 200,
        stuff_area: int = 0,
    ) -> None:
        super().__init__(name="grouping", dtype="float32")
        if center_window < 1 or center_window % 2 == 0:
            raise UserError(f"center_window must be odd and positive, not {center_window}.")
        self.center_threshold, self.center_window = center_threshold, center_window
        self.max_instances, self.stuff_area = max_instances, stuff_area
        self.built = True

    def call(self, maps: Mapping[str, tf.Tensor], is_thing: tf.Tensor, *, void: int) -> Segments:
        """Groups one image.

        Args:
            maps: "center", a heatmap `[h, w]`; "logits", `[_, _, classes]` at any size; and at
                the answer's, "offset", `[H, W, 2]` from each pixel to its centre.
            is_thing: Boolean `[classes]`.
            void: The label for pixels of a thing when there is no centre, and for small stuff.
        """
        logits, num_classes = maps["logits"], is_thing.shape[0]
        size, own_size = tf.shape(maps["offset"])[:2], tf.shape(maps["center"])
        labels = resized_argmax(logits, size)
        on_thing = tf.gather(is_thing, labels)
        centers, heights = instances.peaks(
            maps["center"], self.center_threshold, self.center_window, self.max_instances
        )
        points = instances.pixel_grid(size, own_size) + maps["offset"]
        owners = instances.assign(points, on_thing, centers)

        shape = tf.size(heights) + 1, num_classes
        votes = instances.pair_sums(tf.ones_like(labels), owners, labels, shape)
        certainty = tf.reduce_max(tf.nn.softmax(logits), -1, keepdims=True)
        certainty = tf.cast(resize(certainty, size)[..., 0], tf.float64)
        certainty = instances.pair_sums(certainty, owners, labels, shape)[1:]
        classes = tf.argmax(votes[1:], 1, output_type=tf.int32)
        areas = tf.reduce_sum(votes[1:], 1)
        certainty = tf.gather(certainty, classes, batch_dims=1) / tf.cast(areas, tf.float64)
        scores = tf.minimum(heights, 1) * tf.cast(certainty, tf.float32)

        pixel_area = tf.reduce_prod(own_size / size)
        is_kept = ~is_thing & (tf.cast(votes[0], tf.float64) * pixel_area >= self.stuff_area)
        labels = tf.gather(tf.where(is_kept, tf.range(num_classes), void), labels)
        has_pixels = areas > 0
        return Segments(
            tf.where(owners > 0, instances.paint(classes, owners), labels),
            instances.paint(tf.cumsum(tf.cast(has_pixels, tf.int32)), owners),
            *(tf.boolean_mask(each, has_pixels) for each in (classes, scores, centers)),
        )

    def get_config(self) -> dict[str, Any]:
        names = "center_threshold", "center_window", "max_instances", "stuff_area"
        return {name: getattr(self, name) for name in names}
