"""DiffAugment (Zhao et al., 2020): changes of colour and place that gradients pass through."""

from collections.abc import Sequence

from keras import ops

from zoo.ops import random
from zoo.ops.backend import Tensor

_LONGEST_SHIFT, _CUTOUT_SIDE = 1 / 8, 1 / 2  # As fractions of the image's side.


def diff_augment(views: Sequence[Tensor], probability: float | Tensor = 1.0) -> list[Tensor]:
    """Changes brightness, saturation and contrast, shifts, and cuts a square out.

    Args:
        views: Batches `[B, H, W, C]` in -1..1. Images at the same index change alike.
        probability: The probability of each of the five changes, for each image.
    """
    batch, (height, width), dtype = ops.shape(views[0])[0], views[0].shape[1:3], views[0].dtype
    is_on = ops.unstack(ops.cast(random.uniform([batch, 5]) < probability, dtype), axis=1)
    amounts = ops.unstack(2 * ops.cast(random.uniform([batch, 7]), dtype) - 1, axis=1)
    brightness, saturation, contrast = (
        (is_on[n] * amounts[n])[:, None, None, None] for n in range(3)
    )
    down, across = _shift(is_on[3] * amounts[3], height), _shift(is_on[3] * amounts[4], width)
    hole = _span(amounts[5], height)[:, :, None] * _span(amounts[6], width)[:, None]
    kept = 1 - (is_on[4][:, None, None] * hole)[..., None]

    def change(images: Tensor) -> Tensor:
        images += brightness / 2
        images += saturation * (images - ops.mean(images, -1, keepdims=True))
        images += contrast / 2 * (images - ops.mean(images, (1, 2, 3), keepdims=True))
        images = ops.einsum("byh,bhwc->bywc", down, images)
        return kept * ops.einsum("bxw,bywc->byxc", across, images)

    return [change(view) for view in views]


def _shift(amount: Tensor, side: int) -> Tensor:
    """Returns `[B, side, side]` shift matrices. A gather's gradient would add up in any order."""
    pixels = ops.cast(ops.round(amount * (int(_LONGEST_SHIFT * side) + 0.5)), "int32")
    return ops.one_hot(ops.arange(side, dtype="int32") + pixels[:, None], side, dtype=amount.dtype)


def _span(middle: Tensor, side: int) -> Tensor:
    """Returns a `[B, side]` mask that is 1 around `middle`, which is in -1..1."""
    places = (ops.cast(ops.arange(side), middle.dtype) + 0.5) * 2 / side - 1
    return ops.cast(ops.abs(places - middle[:, None]) < _CUTOUT_SIDE, middle.dtype)
