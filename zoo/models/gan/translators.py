"""GANs that turn one image into another."""

from collections.abc import Callable
from typing import Any, ClassVar

import keras
from keras import ops

from zoo.errors import UserError
from zoo.models.gan.base import GAN, Network, to_bytes
from zoo.models.gan.history import FakePool
from zoo.models.gan.networks import Shape
from zoo.models.registry import register
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.image.resizing import resize_antialiased, size_of
from zoo.ops.precision import at_least_float32

_HALVED = {**GAN.default_loss_weights, "real": 0.5, "fake": 0.5}


class Translator(GAN):
    """A GAN that translates one image into another.

    It learns from `(sources, images)`, or from dicts of "source" and "image".

    >>> model = models.Pix2Pix({"kwargs": {"filters": 4}}, image_shape=(16, 16, 3))
    >>> tuple(model.translate(np.zeros((1, 30, 20, 3), "uint8")).shape)
    (1, 30, 20, 3)
    """

    shares_fakes = True

    def call(self, images: Tensor) -> Tensor:
        """Calls `translate` on `[B, H, W, 3]`."""
        return self.translate(images)

    def translate(self, images: Tensor, reverse: bool = False) -> Tensor:
        """Translates `[B, H, W, 3]` in 0..255 to uint8 `[B, H, W, C]`, via the networks' size.

        Args:
            reverse: Uses a `CycleGAN`'s other generator.
        """
        sources = self._to_unit(resize_antialiased(images, self.image_shape[:2]))
        results = at_least_float32(self.generator_for(reverse)(sources, training=False))
        return to_bytes(resize_antialiased(results, size_of(images)))

    def input_signature(self) -> list[Any]:
        """Returns the spec of RGB images of any size, in 0..255."""
        return [keras.InputSpec("float32", (None, None, None, 3), name="images")]

    def generator_for(self, reverse: bool) -> keras.Model:
        """Returns the generator from source to target, or with `reverse` the one back."""
        if reverse >= len(self._generators()):
            raise UserError(f"{type(self).__name__} translates one way only. CycleGAN goes both.")
        return self._generators()[reverse]

    def _require_fit(self) -> None:
        super()._require_fit()
        if self.generator.inputs[0].shape[1:] != self.image_shape:
            raise UserError(
                f"{type(self).__name__} needs a generator that takes images of {self.image_shape}, "
                f"and {self.generator.name} takes {self.generator.inputs[0].shape[1:]}."
            )

    def _named(self, inputs: Tensor, targets: Tensor | None) -> Tensors:
        return {"source": inputs, "image": targets}


@register
class Pix2Pix(Translator):
    """Learns from image pairs (Isola et al., 2017). The discriminator sees both images at once."""

    learns_from = "pairs"
    default_networks = "unet_generator", "patch_discriminator"
    default_loss_weights: ClassVar = {**_HALVED, "l1": 100.0}

    def _discriminator_shape(self) -> Shape:
        height, width, channels = self.image_shape
        return height, width, 2 * channels

    def _fakes(self, batch: Tensors) -> Tensor:
        return _through(self.generator, batch["source"])

    def _generator_losses(self, batch: Tensors) -> Tensors:
        logits = self._discriminate(self.discriminator, batch["fakes"], batch)
        distance = ops.abs(batch["fakes"] - batch["image"])
        return {"generator": self._loss.generator(logits), "l1": distance}

    def _discriminator_losses(self, batch: Tensors) -> Tensors:
        return self._adversarial_losses(self.discriminator, batch["image"], batch["fakes"], batch)


@register
class CycleGAN(Translator):
    """Learns both ways between two sets of images (Zhu et al., 2017). Each loss sums both ways.

    The networks for the way back are fresh copies of the given ones.

    Args:
        pool_size: How many past fakes each discriminator keeps seeing. 0 for none.
    """

    learns_from = "domains"
    default_networks = "resnet_generator", "patch_discriminator"
    default_adversarial_loss = "least_squares"
    default_loss_weights: ClassVar = {**_HALVED, "cycle": 10.0, "identity": 5.0}

    def __init__(
        self,
        generator: Network = None,
        discriminator: Network = None,
        *,
        pool_size: int = 50,
        **kwargs: Any,
    ) -> None:
        super().__init__(generator, discriminator, **kwargs)
        self.pool_size = pool_size
        self.generator_back = keras.models.clone_model(self.generator, recursive=True)
        self.discriminator_back = keras.models.clone_model(self.discriminator, recursive=True)
        self.pools = [FakePool(pool_size, self.image_shape) for _ in range(2 * bool(pool_size))]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pool_size": self.pool_size}

    def _generators(self) -> list[keras.Model]:
        return [self.generator, self.generator_back]

    def _discriminators(self) -> list[keras.Model]:
        return [self.discriminator, self.discriminator_back]

    def _fakes(self, batch: Tensors) -> list[Tensor]:
        return [*map(_through, self._generators(), (batch["source"], batch["image"]))]

    def _generator_losses(self, batch: Tensors) -> Tensors:
        def one_way(way: int, sources: Tensor, real: Tensor) -> Tensors:
            there, back = self._generators()[way], self._generators()[1 - way]
            fakes = batch["fakes"][way]
            logits = self._discriminate(self._discriminators()[way], fakes, {})
            losses = {"generator": self._loss.generator(logits)}
            losses["cycle"] = ops.abs(_through(back, fakes) - sources)
            if self.loss_weight("identity"):
                losses["identity"] = ops.abs(_through(there, real) - real)
            return losses

        return _both_ways(one_way, batch)

    def _discriminator_losses(self, batch: Tensors) -> Tensors:
        def one_way(way: int, sources: Tensor, real: Tensor) -> Tensors:
            fakes = batch["fakes"][way]
            shown = self.pools[way].exchange(fakes) if self.pools else fakes
            return self._adversarial_losses(self._discriminators()[way], real, shown, {})

        return _both_ways(one_way, batch)


def _through(generator: keras.Model, images: Tensor) -> Tensor:
    return at_least_float32(generator(images, training=True))


def _both_ways(one_way: Callable[[int, Tensor, Tensor], Tensors], batch: Tensors) -> Tensors:
    there = one_way(0, batch["source"], batch["image"])
    back = one_way(1, batch["image"], batch["source"])
    return {name: there[name] + back[name] for name in there}
