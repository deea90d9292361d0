"""The GAN losses of a discriminator and a generator, and the penalties on a discriminator."""

from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from zoo.ops.backend import Tensor, tf
from zoo.ops.precision import at_least_float32
from zoo.registry import Registry

Function = Callable[[Tensor], Tensor]

_TINY = 1e-12  # A root has no gradient at 0.


class AdversarialLoss(NamedTuple):
    """Three functions that each map logits to losses of the same shape.

    Attributes:
        real: The discriminator's loss on real images.
        fake: The discriminator's loss on generated images.
        generator: The generator's loss on generated images.
    """

    real: Function
    fake: Function
    generator: Function


_losses: Registry[AdversarialLoss] = Registry("adversarial loss")
find_adversarial_loss = _losses.find


def register_adversarial_loss(name: str, loss: AdversarialLoss) -> None:
    """Makes `loss` known as a GAN's `adversarial_loss`, and to the setting `loss.adversarial`."""
    _losses.add(name, loss)


for _name, _functions in {
    "non_saturating": (lambda x: ops.softplus(-x), ops.softplus, lambda x: ops.softplus(-x)),
    "least_squares": (lambda x: (x - 1) ** 2, ops.square, lambda x: (x - 1) ** 2),
    "hinge": (lambda x: ops.relu(1 - x), lambda x: ops.relu(1 + x), ops.negative),
    "wasserstein": (ops.negative, lambda x: x, ops.negative),
}.items():
    register_adversarial_loss(_name, AdversarialLoss(*_functions))


def gradient_penalty(discriminator: Function, images: Tensor) -> Tensor:
    """Returns WGAN-GP's penalty, `[B]`, on `[B, H, W, C]`: (the gradient's norm - 1) squared."""
    return (ops.sqrt(_squared_gradient_norms(discriminator, images) + _TINY) - 1) ** 2


def r1_penalty(discriminator: Function, images: Tensor) -> Tensor:
    """Returns the R1 penalty, `[B]`, on `[B, H, W, C]`: half the gradient's squared norm.

    The half makes the loss weight the paper's gamma.
    """
    return _squared_gradient_norms(discriminator, images) / 2


def _squared_gradient_norms(discriminator: Function, images: Tensor) -> Tensor:
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(images)
        logits = discriminator(images)
        scores = ops.mean(logits, axis=tuple(range(1, len(logits.shape))))  # Over any patches.
    return ops.sum(at_least_float32(tape.gradient(scores, images)) ** 2, axis=(1, 2, 3))
