"""Losses on anchors and regions. Each returns its values unreduced."""

from keras import ops

from zoo.ops.backend import Tensor


def focal_loss(targets: Tensor, logits: Tensor, alpha: float = 0.25, gamma: float = 2.0) -> Tensor:
    """Returns the sigmoid focal loss (Lin et al., 2017) of each logit, in the logits' shape.

    Args:
        targets: 0 or 1, of the shape and type of `logits`.
        alpha: The weight of the ones; the zeros get `1 - alpha`.
    """
    signed_logits = logits * (1 - 2 * targets)
    cross_entropy = ops.softplus(signed_logits)
    # The error to the power gamma, by way of its logarithm, so that the gradient is finite at 0.
    modulating_factor = ops.exp(gamma * (signed_logits - cross_entropy))
    return (1 - alpha + targets * (2 * alpha - 1)) * modulating_factor * cross_entropy


def box_loss(targets: Tensor, deltas: Tensor, is_positive: Tensor) -> Tensor:
    """Returns the L1 loss, `[...]`, of deltas `[..., 4]`, or 0 where not `is_positive`, `[...]`."""
    return ops.where(is_positive, ops.sum(ops.abs(deltas - targets), axis=-1), 0)
