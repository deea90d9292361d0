"""What a discriminator remembers between steps. Each is one state, shared by all replicas."""

import keras
import tensorflow as tf

from zoo.models.gan.networks import Shape
from zoo.ops import random, replicas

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

    def adapt(self, margins: tf.Tensor) -> None:
        """`margins`, `[b, ...]`, are positive where a real image was taken for real."""
        signs = tf.cast(tf.sign(margins), tf.float32)
        sizes = (tf.cast(each, tf.float32) for each in (tf.size(signs), tf.shape(signs)[0]))
        total, logits, images = tf.unstack(replicas.total(tf.stack([tf.reduce_sum(signs), *sizes])))
        change = tf.sign(total - _TARGET_CONFIDENCE * logits) * images / self.ramp_images
        self.probability.assign(tf.clip_by_value(self.probability + change, 0, 1))


class FakePool(keras.Layer):
    """CycleGAN's pool of past fakes. Once it is full, half of the new ones swap with an old one."""

    def __init__(self, size: int, image_shape: Shape) -> None:
        super().__init__(name="pool")
        state = {"initializer": "zeros", "trainable": False, "autocast": False}
        self.images = self.add_weight((size, *image_shape), name="images", **state)
        self.filled = self.add_weight((), dtype="float32", name="filled", **state)
        self.built = True

    def exchange(self, fakes: tf.Tensor) -> tf.Tensor:
        """Takes `[b, H, W, C]`, and returns as many for the discriminator."""
        count, size, filled = tf.shape(fakes)[0], self.images.shape[0], self.filled.value
        coins, lots = tf.unstack(random.uniform([count, 2]), axis=1)
        places = tf.cast(replicas.first_position(fakes), tf.float32) + tf.range(
            count, dtype=tf.float32
        )
        has_room = filled + places < size
        swaps = ~has_room & (coins < 0.5) & (filled > 0)
        slots = tf.cast(tf.where(has_room, filled + places, lots * filled), tf.int32)
        shown = tf.where(swaps[:, None, None, None], tf.gather(self.images.value, slots), fakes)

        # Of several that want one slot, the last in the global batch gets it.
        claims = tf.one_hot(tf.where(has_room | swaps, slots, -1), size) * (places[:, None] + 1)
        latest = tf.maximum(tf.reduce_max(claims, 0), 0)
        latest = tf.reduce_max(replicas.stack(latest), 0) if replicas.count() > 1 else latest
        wins = tf.cast((claims > 0) & (claims == latest), fakes.dtype)
        arrivals, total = replicas.total(
            [tf.tensordot(wins, fakes, (0, 0)), tf.cast(count, fakes.dtype)]
        )
        self.images.assign(tf.where(latest[:, None, None, None] > 0, arrivals, self.images.value))
        self.filled.assign(tf.minimum(filled + tf.cast(total, tf.float32), size))
        return shown
