"""The compiled losses of a model that names each pixel's class."""

from collections.abc import Callable, Mapping
from typing import Any

from keras import ops

from zoo.engine.stock_losses import loss_term, takes_logits
from zoo.losses import LossTerm
from zoo.ops.backend import Tensor
from zoo.ops.image.resizing import resize


def pixel_terms(
    losses: Mapping[str, Any],
    labels: Tensor,
    logits: Tensor,
    weights: Tensor | None = None,
    activation: Callable[[Tensor], Tensor] = ops.softmax,
) -> dict[str, LossTerm]:
    """A loss that does not take logits gets their `activation`."""
    return {
        name: loss_term(loss, labels, logits if takes_logits(loss) else activation(logits), weights)
        for name, loss in losses.items()
    }


def at_pixels(coarse: Tensor, images: Tensor, divisor: int, step: int = 1) -> Tensor:
    """From a map of `images` padded to `divisor`, to their pixels that `subsampled` keeps."""
    size = ops.shape(images)[1:3]
    logits = resize(coarse, [(side + -side % divisor) // step for side in size])
    if all(isinstance(side, int) and side % divisor == 0 for side in size):
        return logits
    height, width = ((side + (step - 1) // 2) // step for side in size)
    return logits[:, :height, :width]


def subsampled(maps: Any, step: int) -> Any:
    """The middle pixel of each square of `[B, H, W, ...]`. Anything else stays as it is."""
    is_map = step > 1 and maps is not None and len(maps.shape) > 2
    return maps[:, step // 2 :: step, step // 2 :: step] if is_map else maps
