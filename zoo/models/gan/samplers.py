"""GANs that make images from noise."""

from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from zoo.engine.class_axis import ClassAxis
from zoo.errors import UserError
from zoo.models.gan.base import GAN, Network, to_bytes
from zoo.models.gan.networks import Shape
from zoo.models.registry import register
from zoo.ops import random
from zoo.ops.backend import Tensor, Tensors


class Sampler(GAN):
    """A GAN that generates images from noise.

    It learns from images, or with `class_names` from `(images, labels)`.

    >>> model = models.DCGAN(image_shape=(16, 16, 3))
    >>> tuple(model.generate(model.noise(2)).shape)
    (2, 16, 16, 3)
    """

    learns_from = "images"
    shares_fakes = False

    @property
    def noise_size(self) -> int:
        """The length of the generator's input."""
        return self.generator.inputs[0].shape[1]

    def call(self, inputs: Tensor | list[Tensor]) -> Tensor:
        """Calls `generate` on noise `[B, noise_size]`, or on a list of that and labels `[B]`."""
        return self.generate(*keras.tree.flatten(inputs))

    def generate(self, noise: Tensor, labels: Tensor | None = None) -> Tensor:
        """Maps normal noise `[B, noise_size]`, and any class ids `[B]`, to uint8 `[B, H, W, C]`."""
        if (labels is None) == bool(self.class_names):
            raise UserError("A model with class_names needs labels, and one without takes none.")
        return to_bytes(
            self.generator(noise if labels is None else [noise, labels], training=False)
        )

    def noise(self, count: int, seed: int = 0) -> np.ndarray:
        """Draws `[count, noise_size]` for `generate`. A larger `count` only adds rows."""
        return np.random.default_rng(seed).standard_normal((count, self.noise_size), np.float32)

    def input_signature(self) -> list[Any]:
        """Returns the spec of the noise, or with `class_names` of a list of noise and labels."""
        noise = keras.InputSpec("float32", (None, self.noise_size), name="noise")
        labels = keras.InputSpec("int32", (None,), name="labels")
        return [[noise, labels] if self.class_names else noise]

    def class_axes(self) -> dict[str, ClassAxis]:
        return {r"(_scale|_shift|/embedding)/kernel$|/embeddings$": ClassAxis(axis=0)}

    def _require_fit(self) -> None:
        super()._require_fit()
        if len(self.generator.inputs[0].shape) != 2:
            raise UserError(
                f"{type(self).__name__} needs a generator of noise, and {self.generator.name} "
                "takes images. Use Pix2Pix or CycleGAN for that."
            )

    def _named(self, inputs: Tensor, targets: Tensor | None) -> Tensors:
        if targets is not None and not self.class_names:
            raise UserError("To learn from labels, the model needs class_names.")
        is_column = targets is not None and len(targets.shape) == len(inputs.shape) - 2
        return {"image": inputs, "label": ops.squeeze(targets, -1) if is_column else targets}

    def _generator_losses(self, batch: Tensors) -> Tensors:
        logits = self._discriminate(self.discriminator, batch["fakes"], batch)
        return {"generator": self._loss.generator(logits)}

    def _discriminator_losses(self, batch: Tensors) -> Tensors:
        return self._adversarial_losses(self.discriminator, batch["image"], batch["fakes"], batch)

    def _fakes(self, batch: Tensors) -> Tensor:
        noise = random.normal([ops.shape(batch["image"])[0], self.noise_size])
        return self.generator([noise, batch["label"]] if "label" in batch else noise, training=True)


@register
class DCGAN(Sampler):
    """The deep convolutional GAN (Radford et al., 2016). See `GAN` for the arguments."""

    default_networks = "dcgan_generator", "dcgan_discriminator"
    shares_fakes = True


@register
class WGANGP(Sampler):
    """A Wasserstein GAN whose critic has a gradient penalty (Gulrajani et al., 2017)."""

    default_networks = DCGAN.default_networks
    default_adversarial_loss = "wasserstein"
    default_discriminator_steps = 5
    default_loss_weights: ClassVar = {**GAN.default_loss_weights, "gradient_penalty": 10.0}

    def _network(self, network: Network, default: str, image_shape: Shape) -> keras.Model:
        if not isinstance(network, keras.Model):
            network = dict(network or {})
            if (network.get("name") or default) == "dcgan_discriminator":
                network["kwargs"] = {"norm": None, **network.get("kwargs", {})}
        return super()._network(network, default, image_shape)


@register
class SNGAN(Sampler):
    """A GAN with residual networks, spectral norm and the hinge loss (Miyato et al., 2018)."""

    default_networks = "residual_generator", "residual_discriminator"
    default_adversarial_loss = "hinge"
    default_discriminator_steps = 5
