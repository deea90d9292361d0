"""Layers that change the size of a map."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import keras
from keras import ops

from zoo.errors import UserError
from zoo.ops.backend import Tensor
from zoo.ops.image.resizing import (
    MEAN_COLOR,
    bilinear,
    pad,
    pad_to_multiple,
    resize,
    resize_and_crop,
    resize_like_pillow,
    size_at_scale,
    size_by_short_side,
    size_of,
    size_within,
    zoomed_size,
)
from zoo.ops.indexing import ensure_shape
from zoo.ops.kernels import use_fused_kernels
from zoo.ops.precision import dtype_of


@keras.saving.register_keras_serializable("zoo")
class ResizeLike(keras.layers.Layer):
    """Resizes the first of two `[B, H, W, C]` maps bilinearly to the size of the second."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        features, reference = inputs
        size = ops.shape(reference)[1:3]
        if tuple(features.shape[1:3]) == (1, 1):
            return ops.tile(features, (1, *size, 1))
        return resize(features, size)

    def compute_output_shape(self, shapes: list[tuple[Any, ...]]) -> tuple[Any, ...]:
        return (*shapes[1][:3], shapes[0][3])


@keras.saving.register_keras_serializable("zoo")
class DoubleSize(keras.layers.Layer):
    """Repeats each pixel of `[B, H, W, C]` 2x2 times. XLA has no gradient for a nearest resize."""

    def call(self, features: Tensor) -> Tensor:
        return ops.depth_to_space(ops.concatenate([features] * 4, axis=-1), 2)

    def compute_output_shape(self, shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return (shape[0], *(side and 2 * side for side in shape[1:3]), shape[3])


class ToTrainingScale(keras.layers.Layer):
    """The first step of all inference: resizes `[B, H, W, 3]` to the scale the model learnt at.

    Sides are rounded to the network's stride, so that its output covers exactly the image.
    Without an `image_size`, images keep their own scale.

    Attributes:
        like_pillow: Resizes with antialiasing, as the inputs of some published models were.
    """

    like_pillow = False

    def __init__(self, image_size: int | Sequence[int] | None, stride: int) -> None:
        super().__init__(name="to_training_scale", dtype="float32")
        if isinstance(image_size, int):
            image_size = image_size, image_size
        self.image_size = None if image_size is None else (image_size[0], image_size[1])
        self.stride = stride

    def call(self, images: Tensor, *, zoom: float = 1.0) -> Tensor:
        if self.image_size is None:
            size = zoomed_size(size_of(images), zoom, self.stride)
        else:
            size = size_at_scale(size_of(images), self.image_size, zoom, self.stride)
        return self._resized(images, size)

    def _resized(self, images: Tensor, size: Any) -> Tensor:
        """To float32. TensorFlow's kernel reads uint8, which spares a large photo a float copy."""
        if self.like_pillow:
            return resize_like_pillow(images, size)
        if use_fused_kernels() and dtype_of(images) == "uint8":
            return bilinear(images, size)
        return resize(ops.cast(images, "float32"), size)


class ToCenterCrop(ToTrainingScale):
    """For classifiers: the middle of each image, at `image_size`. `zoom` cuts closer."""

    def call(self, images: Tensor, *, zoom: float = 1.0) -> Tensor:
        if self.image_size is None:
            return ops.cast(images, "float32")
        return ensure_shape(
            resize_and_crop(images, self.image_size, zoom), (None, *self.image_size, 3)
        )


class Canvas(NamedTuple):
    """Images at the top left of a padded `[B, H, W, 3]`. Sizes are (height, width), `[B, 2]`."""

    images: Tensor
    scaled_size: Tensor
    original_size: Tensor

    @property
    def scale(self) -> Tensor:
        return self.scaled_size / self.original_size


class ToTrainingCanvas(ToTrainingScale):
    """For detectors: fits images into `image_size` and pads them to it, as in training.

    The network then runs on one static shape, whatever the images' own.
    """

    fits_within: ClassVar[bool] = True
    color: ClassVar[tuple[int, int, int]] = MEAN_COLOR

    def __init__(
        self, image_size: int | Sequence[int] | None, stride: int, short_side: int | None = None
    ) -> None:
        super().__init__(image_size, stride)
        if short_side is not None and image_size is None:
            raise UserError("short_side is a limit within image_size. Give both.")
        self.short_side = short_side

    def scaled_size(self, size: Any) -> Any:
        """What an image of `size`, (height, width), is resized to."""
        if self.image_size is None:
            return size
        return size_within(size, self.image_size, short_side=self.short_side)

    def call(self, images: Tensor) -> Canvas:  # type: ignore[override]
        size = original_size = size_of(images)
        if self.image_size is not None:
            size = self.scaled_size(size)
            margins = self.image_size[0] - size[0], self.image_size[1] - size[1]
            images = pad(self._resized(images, size), *margins, self.color)
            images = ensure_shape(images, (None, *self.image_size, 3))
        padded = pad_to_multiple(ops.cast(images, "float32"), self.stride)
        return _canvas(padded, size, original_size)


class ToShortSide(ToTrainingCanvas):
    """For detectors that attend to the whole image: it just covers `image_size`, unpadded."""

    fits_within, like_pillow = False, True

    def scaled_size(self, size: Any) -> Any:
        if self.image_size is None:
            return zoomed_size(size, 1, self.stride)
        return size_by_short_side(size, self.image_size, self.stride)

    def call(self, images: Tensor) -> Canvas:  # type: ignore[override]
        size = self.scaled_size(size_of(images))
        return _canvas(self._resized(images, size), size, size_of(images))


class ToStretchedCanvas(ToTrainingCanvas):
    """Stretches images to fill `image_size`, whatever their aspect ratio."""

    fits_within = False

    def scaled_size(self, size: Any) -> Any:
        return self.image_size


class ToBlackCanvas(ToTrainingCanvas):
    """Resizes and pads as the inputs of the published EoMTs were."""

    like_pillow = True
    color = (0, 0, 0)


def _canvas(images: Tensor, size: Any, original_size: Any) -> Canvas:
    per_image = ops.ones((ops.shape(images)[0], 1), "float32")
    sizes = (per_image * ops.cast(ops.array(each), "float32") for each in (size, original_size))
    return Canvas(images, *sizes)
