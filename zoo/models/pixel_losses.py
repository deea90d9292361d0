"""The compiled losses of a model that names each pixel's class."""

from collections.abc import Callable, Mapping

import keras
from keras import ops

from zoo.engine.stock_losses import loss_term, takes_logits
from zoo.losses import LossTerm
from zoo.ops.backend import Tensor
from zoo.ops.image.resizing import resize


def pixel_terms(
    losses: Mapping[str, keras.Loss],
    labels: Tensor,
    logits: Tensor,
    weights: Tensor | None = None,
    activation: Callable[[Tensor], Tensor] = ops.softmax,
) -> dict[str, LossTerm]:
    """Applies each loss to labels `[B, H, W]` and logits `[B, H, W, classes]`.

    A loss that does not take logits gets their `activation`. `weights` are `[B]` or `[B, H, W]`.
    """
    return {
        name: loss_term(loss, labels, logits if takes_logits(loss) else activation(logits), weights)
        for name, loss in losses.items()
    }


def at_pixels(coarse: Tensor, images: Tensor, divisor: int, step: int = 1) -> Tensor:
    """Resizes `[B, h, w, C]` to `[B, H / step, W / step, C]`, the pixels that `subsampled` keeps.

    `coarse` was predicted from `images`, `[B, H, W, 3]`, padded to a multiple of `divisor`.
    """
    size = ops.shape(images)[1:3]
    logits = resize(coarse, [(side + -side % divisor) // step for side in size])
    if all(isinstance(side, int) and side % divisor == 0 for side in size):
        return logits
    height, width = ((side + (step - 1) // 2) // step for side in size)
    return logits[:, :height, :width]


def subsampled(maps: Tensor, step: int) -> Tensor:
    """Keeps the middle pixel of each `step` x `step` square of `[B, H, W, ...]`.

    None, and tensors of a lower rank, stay as they are.
    """
    is_map = step > 1 and maps is not None and len(maps.shape) > 2
    return maps[:, step // 2 :: step, step // 2 :: step] if is_map else maps
