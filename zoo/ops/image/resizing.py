"""Image sizes: the training scale, resizing and padding.

A size is (height, width): plain numbers where it is known while tracing, and else a tensor.
"""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from zoo.ops import native
from zoo.ops.backend import ON_TENSORFLOW, Size, Tensor, native_on_tensorflow, tf
from zoo.ops.kernels import use_portable_kernels
from zoo.ops.precision import at_least_float32, dtype_of

MEAN_COLOR = (124, 116, 104)  # ImageNet's: about zero once normalised, like a conv's own padding.
LUMA = (0.299, 0.587, 0.114)
_LONGEST_SIDE_IN_CROPS = 4
_DETR_ASPECT_RATIO = 1333 / 800


def size_of(images: Tensor) -> Size:
    """Returns the (height, width) of `[..., H, W, C]`."""
    size = ops.shape(images)[-3:-1]
    return tuple(size) if _is_static(size) else ops.convert_to_tensor(size)


def size_at_scale(
    size: Size, training_size: tuple[int, int], zoom: float | Tensor = 1.0, multiple: int = 1
) -> Size:
    """Returns the size at which an image of `size` is trained on and predicted.

    The image keeps its aspect ratio and just covers `training_size`, so a square training size is
    the length of the short side. A panorama stops growing at four times the training size.
    """
    return zoomed_size(_covering(size, training_size, _LONGEST_SIDE_IN_CROPS), zoom, multiple)


def size_within(
    size: Size, training_size: Size, zoom: float | Tensor = 1.0, short_side: int | None = None
) -> Size:
    """Returns the size at which an image just fits into `training_size`, as detectors need.

    Its shorter side stops growing at `short_side`.
    """
    size, xp = _as_float(size), np if _is_static([size, training_size]) else ops
    factor = xp.min(_as_float(training_size) / size)
    if short_side is not None:
        factor = xp.minimum(factor, xp.max(short_side / size))
    return zoomed_size(size * factor, zoom)


def size_by_short_side(size: Size, training_size: tuple[int, int], multiple: int = 1) -> Size:
    """Returns the size by DETR's rule: a short side of 800 caps the long at 1333, rounded down."""
    covering = _covering(size, training_size, _DETR_ASPECT_RATIO)
    return zoomed_size((np if _is_static(size) else ops).floor(covering + 1e-3), 1, multiple)


def _covering(size: Size, training_size: tuple[int, int], longest: float) -> Tensor:
    """Returns the unrounded size that covers `training_size`, up to `longest` times its length."""
    size, xp = _as_float(size), np if _is_static(size) else ops
    factor = xp.max(_as_float(training_size) / size)
    # Not `limit / max(size)`: OpenVINO swaps the operands of a division that follows a reduction.
    return size * xp.minimum(factor, xp.min(longest * max(training_size) / size))


def zoomed_size(size: Size, zoom: float | Tensor, multiple: int = 1) -> Size:
    """Returns `size` times `zoom`, rounded to a positive multiple of `multiple`."""
    steps = _as_float(size) * zoom / multiple
    if _is_static(steps):
        return tuple(max(round(side), 1) * multiple for side in steps.tolist())
    return ops.maximum(ops.cast(ops.round(steps), "int32"), 1) * multiple


def resize(maps: Tensor, size: Size) -> Tensor:
    """Resizes float `[B, H, W, C]` bilinearly to `[B, *size, C]`, with half-pixel centres.

    It keeps the dtype.
    """
    return maps if _has_size(maps, size) else ops.cast(bilinear(maps, size), dtype_of(maps))


@native_on_tensorflow(native.bilinear)
def bilinear(maps: Tensor, size: Size) -> Tensor:
    """Resizes `[B, H, W, C]` bilinearly to `[B, *size, C]`, in at least float32."""
    return ops.image.resize(at_least_float32(maps), tuple(size), data_format="channels_last")


def resize_antialiased(images: Tensor, size: Size, method: str = "bilinear") -> Tensor:
    """Resizes `[B, H, W, C]` to float32 `[B, *size, C]`, with antialiasing.

    A GAN would learn aliasing, and its scores would see it. `method` is "bilinear" or "bicubic", as
    Pillow has them. The second may overshoot the range.
    """
    if _has_size(images, size):
        return ops.cast(images, "float32")
    if ON_TENSORFLOW and not use_portable_kernels():
        return tf.image.resize(images, size, method, antialias=True)
    _, height, width, _ = ops.shape(images)
    planes = ops.transpose(ops.cast(images, "float32"), (0, 3, 1, 2))
    down, across = filter_weights(height, size[0], method), filter_weights(width, size[1], method)
    return ops.transpose(down @ planes @ ops.transpose(across), (0, 2, 3, 1))


def resize_like_pillow(images: Tensor, size: Size) -> Tensor:
    """Resizes `[B, H, W, C]` in 0..255 to `[B, *size, C]`, as published models' inputs were.

    Like Pillow, it resizes bilinearly across and then down, and rounds each time.
    """
    for side in size[1], size[0]:
        # TensorFlow's kernel goes down first. Going across, it would make a float32 copy of it all.
        turned = ops.transpose(images, (0, 2, 1, 3))
        # Halves are common, and must go up whichever way a kernel's own rounding went.
        images = ops.floor(resize_antialiased(turned, (side, size_of(turned)[1])) + 0.501)
    return images


def resize_bicubic(images: Tensor, size: Size) -> Tensor:
    """Resizes RGB `[B, H, W, 3]` in 0..255 bicubically to `[B, *size, 3]`.

    Pretrained classifiers lose accuracy on bilinear enlargements.
    """
    return ops.clip(resize_antialiased(images, size, "bicubic"), 0, 255)


def resize_and_crop(images: Tensor, size: tuple[int, int], zoom: float = 1.0) -> Tensor:
    """Resizes RGB `[B, H, W, 3]` to cover `size` x `zoom`, and centre-crops `[B, *size, 3]`.

    It rounds as torchvision does, since half a pixel's shift can change a probability by a tenth.
    """
    # Whole, an image of one row would grow without bound.
    images = _center_crop(images, size_within(size, size_of(images), _LONGEST_SIDE_IN_CROPS))
    whole = _as_float(size_of(images))
    xp = np if _is_static(size_of(images)) else ops
    covering = xp.max(_as_float(tuple(int(side * zoom + 1e-3) for side in size)) / whole)
    scaled = zoomed_size(xp.floor(whole * covering + 1e-3), 1)
    return _center_crop(resize_bicubic(images, scaled), size)


def _center_crop(images: Tensor, size: Size) -> Tensor:
    """Crops the centre. A side that is shorter than `size` stays whole."""
    excess = _as_float(size_of(images)) - _as_float(size)
    if _is_static(size_of(images)) and _is_static(size):
        top, left = np.round(np.maximum(excess, 0) / 2).astype(int).tolist()
    else:
        top, left = ops.unstack(ops.cast(ops.round(ops.maximum(excess, 0) / 2), "int32"), 2)
    return images[:, top : top + size[0], left : left + size[1]]


def bicubic_weights(old: int, new: int | Tensor) -> Tensor:
    """Returns the `[new, old]` matrix of PyTorch's bicubic resize, which is not TensorFlow's."""
    points = _pixel_centers(new) * old / ops.cast(new, "float32") - 0.5
    taps = np.arange(-2, old + 2)
    gaps = ops.abs(points[:, None] - ops.array(taps.astype(np.float32)))
    beyond_repeats_edge = np.eye(old, dtype=np.float32)[np.clip(taps, 0, old - 1)]
    return _cubic(gaps, -0.75) @ ops.array(beyond_repeats_edge)


def pad_to_multiple(images: Tensor, multiple: int, color: Sequence[int] = MEAN_COLOR) -> Tensor:
    """Pads float RGB `[B, H, W, 3]` at the bottom and right, by default with the mean colour."""
    _, height, width, _ = ops.shape(images)
    # With no negative operand, whose remainder tf2onnx gets wrong.
    bottom, right = (multiple - 1 - (side - 1) % multiple for side in (height, width))
    if _is_static([bottom, right]) and bottom == right == 0:
        return images
    return pad(images, bottom, right, color)


def pad(
    images: Tensor, bottom: int | Tensor, right: int | Tensor, color: Sequence[int] = MEAN_COLOR
) -> Tensor:
    """Pads float RGB `[B, H, W, 3]` with `color`, to `[B, H + bottom, W + right, 3]`."""
    margins = [(0, 0), (0, bottom), (0, right), (0, 0)]
    if len(set(color)) == 1:  # This takes one pass over the pixels, and not three.
        return ops.pad(images, margins, constant_values=color[0])
    ground = ops.array(color, dtype_of(images))
    return ops.pad(images - ground, margins) + ground


def _is_static(values: object) -> bool:
    return not any(map(ops.is_tensor, keras.tree.flatten(values)))


def _as_float(size: Size) -> Tensor:
    return np.asarray(size, np.float32) if _is_static(size) else ops.cast(size, "float32")


def _has_size(maps: Tensor, size: Size) -> bool:
    """Returns whether `maps` is known, while tracing, to have `size`."""
    return _is_static(size) and tuple(maps.shape[-3:-1]) == tuple(size)


def _pixel_centers(length: int | Tensor) -> Tensor:
    return ops.cast(ops.arange(length), "float32") + 0.5


def _cubic(gaps: Tensor, slope: float) -> Tensor:
    """Evaluates Keys' cubic kernel, which has `slope` at a gap of 1."""
    gaps = ops.minimum(gaps, 2)
    near = ((slope + 2) * gaps - (slope + 3)) * gaps**2 + 1
    return ops.where(gaps < 1, near, slope * (((gaps - 5) * gaps + 8) * gaps - 4))


def filter_weights(old: int | Tensor, new: int | Tensor, method: str) -> Tensor:
    """Returns the `[new, old]` matrix of an antialiased resize, which XLA and exports lack."""
    step = ops.cast(old, "float32") / ops.cast(new, "float32")
    gaps = ops.abs(_pixel_centers(new)[:, None] * step - _pixel_centers(old))
    gaps /= ops.maximum(step, 1)
    weights = _cubic(gaps, -0.5) if method == "bicubic" else ops.relu(1 - gaps)
    return weights / ops.sum(weights, axis=1, keepdims=True)
