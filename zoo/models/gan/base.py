"""What all GANs share: a step of two phases, the discriminator's losses, and augmentation."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import keras
from keras import ops

from zoo.engine import Phase, keras_hooks
from zoo.engine.label_errors import checked_classes
from zoo.engine.phase import Batch
from zoo.engine.stored import StoredModel
from zoo.errors import UserError
from zoo.layers.recomputing import statistics_kept
from zoo.losses import adversarial
from zoo.models.gan.history import AdaptiveProbability
from zoo.models.gan.networks import Shape, create_network
from zoo.ops import random
from zoo.ops.backend import ON_TENSORFLOW, Tensor, Tensors
from zoo.ops.image.diffaugment import diff_augment
from zoo.ops.image.resizing import LUMA
from zoo.ops.precision import at_least_float32

Network: TypeAlias = keras.Model | Mapping[str, Any] | None

_PENALTIES = ("gradient_penalty", "r1")


class GAN(StoredModel):
    """A generator and a discriminator, which work on images in -1..1. The model takes 0..255.

    Args:
        generator: A Keras model, or {"name": ..., "kwargs": ...} for a registered builder. What is
            left out is the model's default.
        discriminator: The same, for the discriminator.
        image_shape: (height, width, 1 or 3). By default what a given generator makes.
        class_names: Conditions both networks on these classes.
        adversarial_loss: "non_saturating", "least_squares", "hinge", "wasserstein" or your own.
        discriminator_steps: Its updates for each one of the generator.
        augment: Augments the discriminator's inputs: "diffaugment", or "adaptive" for the same
            changes at a probability that follows its overfitting.
        ramp_images: For "adaptive": the real images in which that can rise from 0 to 1.
    """

    learns_from: ClassVar[str]
    shares_fakes: ClassVar[bool]
    """Whether the generator learns from the fakes that the discriminator has just learnt from."""
    default_networks: ClassVar[tuple[str, str]]
    default_adversarial_loss: ClassVar[str] = "non_saturating"
    default_discriminator_steps: ClassVar[int] = 1
    default_loss_weights: ClassVar[Mapping[str, float]] = dict.fromkeys(_PENALTIES, 0.0)
    why_losses_rise = "That is normal for a GAN, whose networks compete. Go by the samples."

    def __init__(
        self,
        generator: Network = None,
        discriminator: Network = None,
        *,
        image_shape: Sequence[int] | None = None,
        class_names: Sequence[str] = (),
        adversarial_loss: str | None = None,
        discriminator_steps: int | None = None,
        augment: str | None = None,
        ramp_images: int = 500_000,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name, autocast=False)
        for network in generator, discriminator:
            if isinstance(network, keras.Model) and not getattr(network, "inputs", None):
                raise UserError(f"{network.name} must know its shapes. Build it on a keras.Input.")
        if image_shape is None and isinstance(generator, keras.Model):
            image_shape = generator.outputs[0].shape[1:]
        if image_shape is None:
            raise UserError("Give a generator, or an image_shape to build one for.")
        shape: Any = tuple(image_shape)
        if len(shape) != 3 or None in shape or shape[2] not in (1, 3):
            raise UserError(f"Images must be (height, width, 1 or 3 channels), not {shape}.")
        if augment not in (None, "diffaugment", "adaptive"):
            raise UserError(f"augment must be diffaugment, adaptive or null, not {augment!r}.")
        self.image_shape: Shape = shape
        self.class_names = list(class_names)
        self.adversarial_loss = adversarial_loss or self.default_adversarial_loss
        self.discriminator_steps = discriminator_steps or self.default_discriminator_steps
        self.augment, self.ramp_images = augment, ramp_images
        self.adaptive = AdaptiveProbability(ramp_images) if augment == "adaptive" else None

        self.generator = self._network(generator, self.default_networks[0], shape)
        self.discriminator = self._network(
            discriminator, self.default_networks[1], self._discriminator_shape()
        )
        self._require_fit()
        self.built = True

    def compile(  # type: ignore[override]
        self,
        generator_optimizer: str | keras.Optimizer | None = None,
        discriminator_optimizer: str | keras.Optimizer | None = None,
        **options: Any,
    ) -> None:
        """Takes `Model.compile`'s options. By default each network gets Adam at 2e-4, beta 0.5.

        A weight for `gradient_penalty` or `r1` turns it on. With `use_ema` in the generator's
        optimizer, `fit` leaves the generator with its averaged weights and statistics.
        """
        generator_optimizer = options.pop("optimizer", generator_optimizer)
        if options.get("loss") or options.get("metrics") or options.get("weighted_metrics"):
            raise UserError(
                "A GAN has its own losses. Choose with adversarial_loss and loss_weights."
            )
        with self._variable_scope():
            first, second = (
                keras.optimizers.get(optimizer or keras.optimizers.Adam(2e-4, 0.5, epsilon=1e-8))
                for optimizer in (generator_optimizer, discriminator_optimizer)
            )
        if first is second:
            raise UserError("The generator and the discriminator each need their own optimizer.")
        super().compile(first, **options)
        if not ON_TENSORFLOW:
            return
        self.discriminator_optimizer = second
        adversarial.find_adversarial_loss(self.adversarial_loss)
        serialized = self.compile_options.serialized
        serialized["discriminator_optimizer"] = keras.optimizers.serialize(second)
        layers = keras_hooks.sublayers(self.discriminator, recursive=True)
        has_batch_norm = any(isinstance(layer, keras.layers.BatchNormalization) for layer in layers)
        if has_batch_norm and any(map(self.loss_weight, _PENALTIES)):
            raise UserError(
                "A gradient penalty needs each image's own gradient, but the discriminator's batch "
                "norm mixes the images. Build it with norm=null, or norm=group."
            )

    def phases(self) -> list[Phase]:
        """Returns the discriminator's updates, and then the generator's."""

        def variables(networks: list[keras.Model], trained: bool = True) -> list[keras.Variable]:
            return [w for net in networks for w in net.weights if w.trainable == trained]

        def with_fakes(part: Tensors) -> Tensors:
            return part if "fakes" in part else part | {"fakes": self._fakes(part)}

        def ahead(batch: Batch) -> list[Tensors]:
            *earlier, last = self._parts(batch)
            return [*earlier, with_fakes(last) if self.shares_fakes else last]

        def generator_losses(parts: list[Tensors]) -> Tensors:
            with statistics_kept(self._discriminators()):
                return self._generator_losses(with_fakes(parts[-1]))

        def discriminator_losses(part: Tensors) -> Tensors:
            with statistics_kept(self._generators()):
                return self._discriminator_losses(with_fakes(part))

        return [
            Phase(
                "discriminator",
                variables(self._discriminators()),
                self.discriminator_optimizer,
                discriminator_losses,
                parts=list,
            ),
            Phase(
                "generator",
                variables(self._generators()),
                self.optimizer,
                generator_losses,
                statistics=variables(self._generators(), trained=False),
                ahead=ahead,
            ),
        ]

    def compute_losses(self, batch: Batch, training: bool) -> Tensors:
        """Raises a `UserError`, because a GAN's losses do not measure its quality."""
        raise UserError("A GAN's losses do not measure it. Use zoo.evaluation.GanEvaluator.")

    def gauges(self) -> dict[str, float]:
        if not self.adaptive:
            return {}
        return {"augment_probability": float(self.adaptive.probability.numpy())}

    def infer_at(self, image_size: Sequence[int]) -> None:
        """Refuses any size but the generator's own."""
        if tuple(image_size) != self.image_shape[:2]:
            height, width, _ = self.image_shape
            raise UserError(f"This generator works at {height}x{width}. Leave --image_size out.")

    def get_config(self) -> dict[str, Any]:
        names = "adversarial_loss", "discriminator_steps", "augment", "ramp_images"
        return {
            **super().get_config(),
            "generator": keras.saving.serialize_keras_object(self.generator),
            "discriminator": keras.saving.serialize_keras_object(self.discriminator),
            "class_names": list(self.class_names),
            **{name: getattr(self, name) for name in names},
        }

    @property
    def _loss(self) -> adversarial.AdversarialLoss:
        return adversarial.find_adversarial_loss(self.adversarial_loss)

    def _fakes(self, batch: Tensors) -> Any:
        """Generates the images that the two loss methods find in the batch as "fakes"."""
        raise NotImplementedError

    def _generator_losses(self, batch: Tensors) -> Tensors:
        raise NotImplementedError

    def _discriminator_losses(self, batch: Tensors) -> Tensors:
        raise NotImplementedError

    def _generators(self) -> list[keras.Model]:
        return [self.generator]

    def _discriminators(self) -> list[keras.Model]:
        return [self.discriminator]

    def _discriminator_shape(self) -> Shape:
        return self.image_shape

    def _network(self, network: Network, default: str, image_shape: Shape) -> keras.Model:
        if isinstance(network, keras.Model):
            return network
        name, kwargs = (network or {}).get("name") or default, (network or {}).get("kwargs", {})
        classes = {"num_classes": len(self.class_names)} if self.class_names else {}
        return create_network(name, **{**kwargs, **classes, "image_shape": image_shape})

    def _require_fit(self) -> None:
        made, taken = self.generator.outputs[0].shape[1:], self.discriminator.inputs[0].shape[1:]
        is_taken = len(taken) == 3 and all(
            side in (None, expected)
            for side, expected in zip(taken, self._discriminator_shape(), strict=True)
        )
        if made != self.image_shape or not is_taken:
            raise UserError(
                f"The generator makes {made} and the discriminator takes {taken}, but "
                f"{type(self).__name__} needs {self.image_shape} and {self._discriminator_shape()}."
            )
        for network in self.generator, self.discriminator:
            if len(network.inputs) != 1 + bool(self.class_names):
                raise UserError(
                    f"{network.name} has {len(network.inputs)} inputs. With class_names, both "
                    "networks take labels as a second one, and without them neither does."
                )

    def _parts(self, batch: Batch) -> list[Tensors]:
        """Splits a batch into one part for each discriminator step, with images in -1..1.

        A batch with an axis of steps after its first gives each step its own images.
        """
        inputs, targets, weights = keras.utils.unpack_x_y_sample_weight(batch)
        batch = dict(inputs) if isinstance(inputs, Mapping) else self._named(inputs, targets)
        needed = ["image", *["label"] * bool(self.class_names)]
        needed += ["source"] * (self.learns_from != "images")
        if weights is not None or any(batch.get(key) is None for key in needed):
            raise UserError(
                f"{type(self).__name__} learns from {', '.join(needed)}, so each batch must have "
                "those, and no sample weights."
            )
        batch = {k: batch[k] if k == "label" else self._to_unit(batch[k]) for k in needed}
        if self.class_names:
            batch["label"] = checked_classes(batch["label"], len(self.class_names))
        if len(batch["image"].shape) == 4:
            return [batch] * self.discriminator_steps
        if batch["image"].shape[1] != self.discriminator_steps:
            raise UserError(
                f"The batch must be [B, H, W, C], or [B, {self.discriminator_steps}, H, W, C] to "
                f"give each of the {self.discriminator_steps} discriminator steps its own images."
            )
        return [
            {k: v[:, step] for k, v in batch.items()} for step in range(self.discriminator_steps)
        ]

    def _named(self, inputs: Tensor, targets: Tensor | None) -> Tensors:
        """Names the two arguments of `fit(x, y)`."""
        raise NotImplementedError

    def _to_unit(self, images: Tensor) -> Tensor:
        """Converts grey or RGB in 0..255 to the networks' channels and to -1..1."""
        if tuple(images.shape[-3:-1]) != self.image_shape[:2] or images.shape[-1] not in (1, 3):
            raise UserError(
                f"The networks take images of {self.image_shape}, not {images.shape[1:]}."
            )
        images = ops.cast(images, self.variable_dtype) / 127.5 - 1
        if images.shape[-1] > self.image_shape[2]:
            return ops.tensordot(images, ops.array(LUMA, self.variable_dtype), 1)[..., None]
        return ops.repeat(images, 3, -1) if images.shape[-1] < self.image_shape[2] else images

    def _discriminate(self, network: keras.Model, images: Tensor, conditions: Tensors) -> Tensor:
        """Returns the logits of `images`, with any "source" or "label" in `conditions`."""
        sources = [conditions["source"]] if "source" in conditions else []
        views = [*sources, at_least_float32(images)]
        if self.augment:
            views = diff_augment(views, self.adaptive.probability.value if self.adaptive else 1.0)
        seen = ops.concatenate(views, axis=-1)
        inputs = [seen, conditions["label"]] if "label" in conditions else seen
        return at_least_float32(network(inputs, training=True))

    def _adversarial_losses(
        self, network: keras.Model, real: Tensor, fake: Tensor, conditions: Tensors
    ) -> Tensors:
        """Returns a discriminator's losses on one batch."""

        def discriminate(images: Tensor) -> Tensor:
            return self._discriminate(network, images, conditions)

        fake, real_logits = ops.stop_gradient(at_least_float32(fake)), discriminate(real)
        losses = {"real": self._loss.real(real_logits), "fake": self._loss.fake(discriminate(fake))}
        if self.loss_weight("gradient_penalty"):
            fraction = ops.cast(random.uniform([ops.shape(real)[0], 1, 1, 1]), real.dtype)
            mixed = fake + fraction * (real - fake)
            losses["gradient_penalty"] = adversarial.gradient_penalty(discriminate, mixed)
        if self.loss_weight("r1"):
            losses["r1"] = adversarial.r1_penalty(discriminate, real)
        if self.adaptive:  # Not the logits' sign: for least squares, the border is at a half.
            self.adaptive.adapt(self._loss.fake(real_logits) - losses["real"])
        return losses


def to_bytes(images: Tensor) -> Tensor:
    """Converts images of any shape from -1..1 to uint8."""
    levels = ops.round((ops.cast(images, "float32") + 1) * 127.5)
    return ops.cast(ops.clip(levels, 0, 255), "uint8")
