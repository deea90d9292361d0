"""Layers that change the size of a map."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import keras
from keras import ops

from zoo.errors import UserError
from zoo.ops.backend import Size, StaticShape, Tensor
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
    """Resizes the first of two maps bilinearly to the size of the second."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        """Maps `[B, h, w, C]` and a reference `[B, H, W, D]` to `[B, H, W, C]`."""
        features, reference = inputs
        size = ops.shape(reference)[1:3]
        if tuple(features.shape[1:3]) == (1, 1):
            return ops.tile(features, (1, *size, 1))
        return resize(features, size)

    def compute_output_shape(self, shapes: list[StaticShape]) -> StaticShape:
        return (*shapes[1][:3], shapes[0][3])


class UpsampleOnto(keras.layers.Layer):
    """Doubles the first of two maps bilinearly, and crops it to the size of the second.

    Where the second has an odd side, `ResizeLike` would shift the far cells by a whole cell.
    """

    def call(self, inputs: list[Tensor]) -> Tensor:
        """Maps `[B, h, w, C]` and a reference `[B, H, W, D]` to `[B, H, W, C]`."""
        coarse, (_, height, width, _) = inputs[0], ops.shape(inputs[1])
        doubled = resize(coarse, [2 * side for side in ops.shape(coarse)[1:3]])
        return doubled[:, :height, :width]

    def compute_output_shape(self, shapes: list[StaticShape]) -> StaticShape:
        return (*shapes[1][:3], shapes[0][3])


@keras.saving.register_keras_serializable("zoo")
class DoubleSize(keras.layers.Layer):
    """Upsamples by repeating each pixel 2x2 times. XLA has no gradient for a nearest resize."""

    def call(self, features: Tensor) -> Tensor:
        """Maps `[B, H, W, C]` to `[B, 2H, 2W, C]`."""
        return ops.depth_to_space(ops.concatenate([features] * 4, axis=-1), 2)

    def compute_output_shape(self, shape: StaticShape) -> StaticShape:
        return (shape[0], *(side and 2 * side for side in shape[1:3]), shape[3])


class Unfold(keras.Layer):
    """Deals each pixel's channels out to `zoom` x `zoom` pixels."""

    def __init__(self, zoom: int) -> None:
        super().__init__()
        self.zoom = zoom

    def call(self, features: Tensor) -> Tensor:
        """Maps `[B, H, W, C]` to `[B, zoom x H, zoom x W, C / zoom²]`."""
        return ops.depth_to_space(features, self.zoom)

    def compute_output_shape(self, shape: StaticShape) -> StaticShape:
        sides = (side and side * self.zoom for side in shape[1:3])
        return (shape[0], *sides, shape[3] and shape[3] // self.zoom**2)


class ToTrainingScale(keras.layers.Layer):
    """Resizes images to the scale that the model was trained at, as the first step of inference.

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
        """Resizes `[B, H, W, 3]` to float32 `[B, h, w, 3]`, at `zoom` times the training scale."""
        if self.image_size is None:
            size = zoomed_size(size_of(images), zoom, self.stride)
        else:
            size = size_at_scale(size_of(images), self.image_size, zoom, self.stride)
        return self._resized(images, size)

    def scaled_size(self, size: Size) -> Size:
        """Returns the (height, width) that an image of `size` is resized to, before rounding."""
        return size if self.image_size is None else size_at_scale(size, self.image_size)

    def _resized(self, images: Tensor, size: Size) -> Tensor:
        """Resizes to float32. TensorFlow's kernel reads uint8, which spares a float copy."""
        if self.like_pillow:
            return resize_like_pillow(images, size)
        if use_fused_kernels() and dtype_of(images) == "uint8":
            return bilinear(images, size)
        return resize(ops.cast(images, "float32"), size)


class ToCenterCrop(ToTrainingScale):
    """Resizes images and crops their centre, for classifiers.

    Attributes:
        stretch: Squeezes the whole image into `image_size` instead, as Pillow would.
    """

    stretch = False

    def call(self, images: Tensor, *, zoom: float = 1.0) -> Tensor:
        """Maps `[B, H, W, 3]` to float32 `[B, *image_size, 3]`. A larger `zoom` crops closer."""
        if self.image_size is None:
            return ops.cast(images, "float32")
        size = self.image_size
        crops = (
            resize_like_pillow(images, size)
            if self.stretch
            else resize_and_crop(images, size, zoom)
        )
        return ensure_shape(crops, (None, *size, 3))


class Canvas(NamedTuple):
    """Images at the top left of a padded `[B, H, W, 3]`. Sizes are (height, width), `[B, 2]`."""

    images: Tensor
    scaled_size: Tensor
    original_size: Tensor

    @property
    def scale(self) -> Tensor:
        """The factors on height and width by which each image was resized, `[B, 2]`."""
        return self.scaled_size / self.original_size


class ToTrainingCanvas(ToTrainingScale):
    """Fits images into `image_size` and pads them to it, as a detector's training does.

    The network then runs on one static shape, whatever the images' own.

    Attributes:
        fits_within: Whether an image is made to fit into `image_size`, and not to cover it.
        is_padded: Whether it is then padded to `image_size`.
    """

    fits_within: ClassVar[bool] = True
    is_padded: ClassVar[bool] = True
    color: ClassVar[tuple[int, int, int]] = MEAN_COLOR

    def __init__(
        self, image_size: int | Sequence[int] | None, stride: int, short_side: int | None = None
    ) -> None:
        super().__init__(image_size, stride)
        if short_side is not None and image_size is None:
            raise UserError("short_side only works together with image_size. Give both.")
        self.short_side = short_side

    def scaled_size(self, size: Size) -> Size:
        if self.image_size is None:
            return size
        return size_within(size, self.image_size, short_side=self.short_side)

    def call(self, images: Tensor) -> Canvas:  # type: ignore[override]
        """Resizes `[B, H, W, 3]`, and pads it to `image_size` and then to the stride."""
        size = original_size = size_of(images)
        if self.image_size is not None:
            size = self.scaled_size(size)
            margins = self.image_size[0] - size[0], self.image_size[1] - size[1]
            images = pad(self._resized(images, size), *margins, self.color)
            images = ensure_shape(images, (None, *self.image_size, 3))
        padded = pad_to_multiple(ops.cast(images, "float32"), self.stride)
        return _canvas(padded, size, original_size)


class ToShortSide(ToTrainingCanvas):
    """Resizes images to just cover `image_size`, unpadded, for detectors with global attention."""

    fits_within, is_padded, like_pillow = False, False, True

    def scaled_size(self, size: Size) -> Size:
        if self.image_size is None:
            return zoomed_size(size, 1, self.stride)
        return size_by_short_side(size, self.image_size, self.stride)

    def call(self, images: Tensor) -> Canvas:  # type: ignore[override]
        """Resizes `[B, H, W, 3]` to a canvas that the images fill."""
        size = self.scaled_size(size_of(images))
        return _canvas(self._resized(images, size), size, size_of(images))


class ToFittedSize(ToShortSide):
    """Resizes images to just fit into `image_size`, unpadded, with sides rounded to the stride."""

    fits_within = True

    def scaled_size(self, size: Size) -> Size:
        return zoomed_size(ToTrainingCanvas.scaled_size(self, size), 1, self.stride)


class ToPaddedFit(ToTrainingCanvas):
    """Resizes images to just fit into `image_size`, and pads them to the stride alone."""

    is_padded = False
    color = (115, 115, 115)  # In ONNX, the mean colour would add a tenth to a light network's time.

    def call(self, images: Tensor) -> Canvas:  # type: ignore[override]
        """Resizes `[B, H, W, 3]` in its own proportions."""
        size = self.scaled_size(size_of(images))
        padded = pad_to_multiple(self._resized(images, size), self.stride, self.color)
        return _canvas(padded, size, size_of(images))


class ToStretchedCanvas(ToTrainingCanvas):
    """Stretches images to fill `image_size`, whatever their aspect ratio."""

    fits_within, is_padded = False, False

    def scaled_size(self, size: Size) -> Size:
        return self.image_size


class ToBlackCanvas(ToTrainingCanvas):
    """Resizes and pads as the inputs of the published EoMTs were."""

    like_pillow = True
    color = (0, 0, 0)


def unscaled(images: Tensor) -> Canvas:
    """Returns `[B, H, W, 3]` as a canvas that is neither resized nor padded."""
    return _canvas(images, size_of(images), size_of(images))


def _canvas(images: Tensor, size: Size, original_size: Size) -> Canvas:
    per_image = ops.ones((ops.shape(images)[0], 1), "float32")
    sizes = (per_image * ops.cast(ops.array(hw), "float32") for hw in (size, original_size))
    return Canvas(images, *sizes)
