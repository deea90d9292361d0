"""What a discriminator remembers between steps. Each is one state, shared by all replicas."""

import keras
from keras import ops

from zoo.models.gan.networks import Shape
from zoo.ops import random, replicas
from zoo.ops.backend import Tensor
from zoo.ops.indexing import gather

_TARGET_CONFIDENCE = 0.6


class AdaptiveProbability(keras.Layer):
    """ADA's rule (Karras et al., 2020): augment more while real images are easy to tell.

    Args:
        ramp_images: How many real images it takes, at the least, to go from 0 to 1.
    """

    def __init__(self, ramp_images: int) -> None:
        super().__init__(name="adaptive")
        self.ramp_images = ramp_images
        self.probability = self.add_weight(
            (), "zeros", "float32", trainable=False, autocast=False, name="probability"
        )
        self.built = True

    def adapt(self, margins: Tensor) -> None:
        """Updates the probability from `margins`, `[b, ...]`, positive where real seemed real."""
        signs = ops.cast(ops.sign(margins), "float32")
        sizes = (ops.cast(size, "float32") for size in (ops.size(signs), ops.shape(signs)[0]))
        total, logits, images = ops.unstack(replicas.total(ops.stack([ops.sum(signs), *sizes])))
        change = ops.sign(total - _TARGET_CONFIDENCE * logits) * images / self.ramp_images
        self.probability.assign(ops.clip(self.probability + change, 0, 1))


class FakePool(keras.Layer):
    """CycleGAN's pool of past fakes. Once it is full, half of the new ones swap with an old one."""

    def __init__(self, size: int, image_shape: Shape) -> None:
        super().__init__(name="pool")
        state = {"initializer": "zeros", "trainable": False, "autocast": False}
        self.images = self.add_weight((size, *image_shape), name="images", **state)
        self.filled = self.add_weight((), dtype="float32", name="filled", **state)
        self.built = True

    def exchange(self, fakes: Tensor) -> Tensor:
        """Stores fakes `[b, H, W, C]`, and returns as many, old or new, to discriminate."""
        count, size, filled = ops.shape(fakes)[0], self.images.shape[0], self.filled.value
        coins, picks = ops.unstack(random.uniform([count, 2]), axis=1)
        first = ops.cast(replicas.first_position(fakes), "float32")
        places = first + ops.arange(count, dtype="float32")
        has_room = filled + places < size
        swaps = ~has_room & (coins < 0.5) & (filled > 0)
        slots = ops.cast(ops.where(has_room, filled + places, picks * filled), "int32")
        shown = ops.where(swaps[:, None, None, None], gather(self.images.value, slots), fakes)

        # Of several that want one slot, the last in the global batch gets it.
        wanted = ops.one_hot(ops.where(has_room | swaps, slots, -1), size, dtype="float32")
        claims = wanted * (places[:, None] + 1)
        latest = ops.maximum(ops.max(claims, 0), 0)
        latest = ops.max(replicas.stack(latest), 0) if replicas.count() > 1 else latest
        wins = ops.cast((claims > 0) & (claims == latest), fakes.dtype)
        arrivals, total = replicas.total(
            [ops.tensordot(wins, fakes, [[0], [0]]), ops.cast(count, fakes.dtype)]
        )
        self.images.assign(ops.where(latest[:, None, None, None] > 0, arrivals, self.images.value))
        self.filled.assign(ops.minimum(filled + ops.cast(total, "float32"), size))
        return shown
