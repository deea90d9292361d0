"""What a discriminator and a generator pay for each logit, and the penalties on a discriminator."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf
from keras import ops

from zoo.errors import UserError, suggestion
from zoo.ops.precision import at_least_float32

Function = Callable[[tf.Tensor], tf.Tensor]

_TINY = 1e-12  # A root has no gradient at 0.


class AdversarialLoss(NamedTuple):
    """Each maps logits to losses of the same shape.

    Attributes:
        real: The discriminator's, on real images.
        fake: The discriminator's, on generated ones.
        generator: The generator's, on those.
    """

    real: Function
    fake: Function
    generator: Function


_losses = {
    "non_saturating": AdversarialLoss(
        lambda x: ops.softplus(-x), ops.softplus, lambda x: ops.softplus(-x)
    ),
    "least_squares": AdversarialLoss(lambda x: (x - 1) ** 2, ops.square, lambda x: (x - 1) ** 2),
    "hinge": AdversarialLoss(lambda x: ops.relu(1 - x), lambda x: ops.relu(1 + x), ops.negative),
    "wasserstein": AdversarialLoss(ops.negative, lambda x: x, ops.negative),
}


def register_adversarial_loss(name: str, loss: AdversarialLoss) -> None:
    if name in _losses:
        raise UserError(f"There is an adversarial loss {name!r} already. Choose another name.")
    _losses[name] = loss


def find_adversarial_loss(name: str) -> AdversarialLoss:
    if name not in _losses:
        raise UserError(f"Unknown adversarial loss {name!r}. {suggestion(name, _losses)}")
    return _losses[name]


def gradient_penalty(judge: Function, images: tf.Tensor) -> tf.Tensor:
    """WGAN-GP's, for each of `[B, H, W, C]`: how far the slope of `judge` is from 1, squared."""
    return (ops.sqrt(_squared_slopes(judge, images) + _TINY) - 1) ** 2


def r1_penalty(judge: Function, images: tf.Tensor) -> tf.Tensor:
    """Half the squared slope, so that its weight is the paper's gamma."""
    return _squared_slopes(judge, images) / 2


def _squared_slopes(judge: Function, images: tf.Tensor) -> tf.Tensor:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(images)
        logits = judge(images)
        verdicts = ops.mean(logits, axis=tuple(range(1, len(logits.shape))))  # Over any patches.
    return ops.sum(at_least_float32(tape.gradient(verdicts, images)) ** 2, axis=(1, 2, 3))
