"""Moves pixels and coordinates by an affine map from one image to another.

`Affine` takes any matrix. Its subclasses are the axis-aligned maps, which move pixels much faster.
A transform picks the class, so that the choice costs nothing in the graph.

Points are (x, y), and the first pixel spans 0 to 1. Sizes and offsets are (height, width).
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from zoo.data.fields.windows import Window, pad_with_mean_color
from zoo.ops.image.resizing import MEAN_COLOR

Size: TypeAlias = Sequence[int] | tf.Tensor


class Affine:
    """Maps the point (x, y) to `matrix @ (x, y, 1)`, in a new image of `size`.

    Args:
        matrix: `[2, 3]`, invertible.
        size: The new image's (height, width).
        ignore_label: What a class map gets where no pixel of the old image lands.

    Attributes:
        crops: Whether a part of the old image may fall outside the new one.
        min_visible: An object is dropped if a crop leaves less than this share of a side.
        zoom: How much nearer the scene appears, or None if it stays at its distance.
    """

    crops = True
    ignore_label = 255
    min_visible = 0.0

    def __init__(
        self,
        matrix: tf.Tensor | np.ndarray | Sequence[Sequence[float]],
        size: Size,
        ignore_label: int = 255,
    ) -> None:
        self.matrix = tf.cast(matrix, tf.float32)
        self.size, self.ignore_label = size, ignore_label
        self.zoom: tf.Tensor | None = tf.sqrt(tf.abs(tf.linalg.det(self.matrix[:, :2])))

    @functools.cached_property
    def inverse(self) -> tf.Tensor:
        """The `[3, 3]` matrix that maps (x, y, 1) back into the old image."""
        return tf.linalg.inv(tf.concat([self.matrix, [[0, 0, 1]]], axis=0))

    @functools.cached_property
    def far_corner(self) -> tf.Tensor:
        """The new image's bottom right corner, float32 `[2]` as (x, y)."""
        return _as_xy(self.size)

    def move_points(self, points: tf.Tensor) -> tf.Tensor:
        """Moves float32 `[..., 2]` points."""
        return tf.reduce_sum(points[..., None, :] * self.matrix[:, :2], -1) + self.matrix[:, 2]

    def move_boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        """Returns the upright boxes around the moved corners of `[N, 4]` boxes, unclipped."""
        corners = self.move_points(tf.gather(boxes, [[0, 1], [2, 1], [2, 3], [0, 3]], axis=1))
        return tf.concat([tf.reduce_min(corners, 1), tf.reduce_max(corners, 1)], axis=-1)

    def clip_boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        """Clips moved `[N, 4]` boxes to the new image."""
        if not self.crops:
            return boxes
        return tf.minimum(tf.maximum(boxes, 0), tf.tile(self.far_corner, [2]))

    def move_image(self, image: tf.Tensor) -> tf.Tensor:
        """Moves `[H, W, 3]` bilinearly, to float32. Uncovered pixels get the mean colour."""
        centred = tf.cast(image, tf.float32) - MEAN_COLOR  # The kernel fills all channels alike.
        moved = resample(centred[None], self.inverse[None], self.size, "BILINEAR")
        return self._with_static_size(moved[0] + MEAN_COLOR, 3)

    def move_map(self, labels: tf.Tensor, fill: float) -> tf.Tensor:
        """Moves `[H, W]` by the nearest pixel. Uncovered pixels get `fill`."""
        moved = resample(labels[None, ..., None], self.inverse[None], self.size, "NEAREST", fill)
        return self._with_static_size(moved[0, ..., 0])

    def _with_static_size(self, pixels: tf.Tensor, *channels: int) -> tf.Tensor:
        size = (None, None) if tf.is_tensor(self.size) else self.size
        return tf.ensure_shape(pixels, [*size, *channels])


class AxisAligned(Affine):
    """A map that multiplies (x, y) by `scale` and then adds `shift`, both float32 `[2]`.

    Attributes:
        flipped_axes: The axes of `[H, W]` whose scale is negative.
    """

    flipped_axes: tuple[int, ...] = ()

    def __init__(
        self, scale: tf.Tensor, shift: tf.Tensor, size: Size, zoom: tf.Tensor | None = None
    ) -> None:
        self._scale, self._shift, self.size, self.zoom = scale, shift, size, zoom

    @functools.cached_property
    def matrix(self) -> tf.Tensor:
        """The `[2, 3]` matrix, which is built only if a kind asks for it."""
        return tf.concat([tf.linalg.diag(self._scale), self._shift[:, None]], axis=1)

    def move_points(self, points: tf.Tensor) -> tf.Tensor:
        return points * self._scale + self._shift


class Flip(AxisAligned):
    """Mirrors an image of `size`: left and right for `axis` 1, top and bottom for `axis` 0."""

    crops = False

    def __init__(self, size: Size, axis: int) -> None:
        is_flipped = np.array([axis == 1, axis == 0], np.float32)
        super().__init__(tf.constant(1 - 2 * is_flipped), _as_xy(size) * is_flipped, size)
        self.flipped_axes = (axis,)

    def move_image(self, image: tf.Tensor) -> tf.Tensor:
        return tf.reverse(tf.cast(image, tf.float32), self.flipped_axes)

    def move_map(self, labels: tf.Tensor, fill: float) -> tf.Tensor:
        return tf.reverse(labels, self.flipped_axes)


class Resize(AxisAligned):
    """Stretches an image of `old_size` to `size`.

    Args:
        start: Takes only the `old_size` pixels from this (top, left) on.
        resize: Resizes an `[H, W, 3]` image to float32.
    """

    def __init__(
        self,
        old_size: tf.Tensor,
        size: Size,
        *,
        start: tf.Tensor | None = None,
        resize: Callable[[tf.Tensor, Size], tf.Tensor] = tf.image.resize,
        zoom: tf.Tensor | None = None,
    ) -> None:
        scale = _as_xy(tf.convert_to_tensor(size, tf.int32) / old_size)
        shift = tf.zeros(2) if start is None else -_as_xy(start) * scale
        super().__init__(scale, shift, size, zoom)
        self.crops = start is not None
        self._part = None if start is None else Window(start, old_size).slices()
        self._resize = resize

    def move_image(self, image: tf.Tensor) -> tf.Tensor:
        return self._resize(image[self._part] if self._part else image, self.size)

    def move_map(self, labels: tf.Tensor, fill: float) -> tf.Tensor:
        part = labels[self._part] if self._part else labels
        return tf.image.resize(part[..., None], self.size, "nearest")[..., 0]


class Crop(AxisAligned):
    """Cuts `size` out of an image of `old_size`, and pads where the image does not reach.

    Args:
        start: The crop's (top, left) in the image, int32 `[2]`. It is negative where it pads.
        scaled_size: Cuts out of the image as it would be at this size, without resizing all of it.
    """

    def __init__(
        self,
        old_size: tf.Tensor,
        size: Size,
        start: tf.Tensor,
        ignore_label: int = 255,
        *,
        scaled_size: tf.Tensor | None = None,
        zoom: tf.Tensor | None = None,
        min_visible: float = 0.0,
    ) -> None:
        whole = old_size if scaled_size is None else scaled_size
        super().__init__(_as_xy(whole / old_size), _as_xy(-start), size, zoom)
        self.ignore_label, self.min_visible = ignore_label, min_visible
        end = start + size
        first, last = tf.maximum(start, 0), tf.minimum(end, whole)
        self._window = Window(first, last - first, scaled_size)
        self._margins = tf.stack([first - start, end - last], axis=1)

    def move_image(self, image: tf.Tensor) -> tf.Tensor:
        padded = pad_with_mean_color(self._window.crop_image(image), self._margins)
        return self._with_static_size(padded, 3)

    def move_map(self, labels: tf.Tensor, fill: float) -> tf.Tensor:
        part = self._window.crop_map(labels)
        padded = tf.pad(part, self._margins, constant_values=tf.cast(fill, part.dtype))
        return self._with_static_size(padded)


class Pad(Crop):
    """Adds a margin of (top, left) pixels to an image of `old_size`."""

    crops = False

    def __init__(self, old_size: tf.Tensor, margin: tf.Tensor) -> None:
        super().__init__(old_size, old_size + margin, -margin)


def resample(
    images: tf.Tensor, inverses: tf.Tensor, size: Size, interpolation: str, fill: float = 0
) -> tf.Tensor:
    """Resamples `[B, H, W, C]` to `[B, *size, C]`.

    Args:
        inverses: `[B, 3, 3]`, which map the new images' points to the old ones'.
        interpolation: "BILINEAR" or "NEAREST".
    """
    # The kernel puts a pixel's centre at its index, half a pixel before ours.
    to_centres = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]], np.float32)
    by_index = tf.matmul(np.linalg.inv(to_centres), inverses @ to_centres)
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=tf.reshape(by_index, (-1, 9))[:, :8],
        output_shape=size,
        fill_value=float(fill),
        interpolation=interpolation,
    )


def _as_xy(size: Size) -> tf.Tensor:
    return tf.cast(tf.reverse(size, [0]), tf.float32)
