"""Turns class labels into probabilities, and mixes pairs of images with their labels."""

from collections.abc import Callable

import tensorflow as tf

from zoo.data.fields.kinds import Sample
from zoo.data.transforms.seeds import draw
from zoo.data.transforms.warping import require_no_positions


def one_hot(sample: Sample, num_classes: int) -> Sample:
    """Turns "label", or "labels", into a "label" of float32 `[num_classes]`.

    A teacher's "probabilities" take their place.
    """
    sample = dict(sample)
    ids = sample.pop("labels") if "labels" in sample else sample["label"][None]
    if (soft := sample.pop("probabilities", None)) is not None:
        return sample | {"label": tf.ensure_shape(soft, [num_classes])}
    return sample | {"label": tf.reduce_sum(tf.one_hot(ids, num_classes), axis=0)}


def mixing(mixup: float, cutmix: float) -> Callable[[tf.data.Dataset], tf.data.Dataset]:
    """Makes MixUp (Zhang et al., 2018) and CutMix (Yun et al., 2019), for `Dataset.apply`.

    The samples must have one size, and be `one_hot`. Each is mixed with its neighbour in the
    stream, so the result does not depend on the replicas, but a worker's batch must be even.

    Args:
        mixup: The alpha of the beta distribution of the shares. 0 turns it off.
        cutmix: The same for CutMix. With both on, each pair gets one of the two.
    """

    @tf.autograph.experimental.do_not_convert
    def mix(pair: Sample) -> Sample:
        require_no_positions(pair, "mixing")
        (choice, *center), drawn = draw({"seed": pair["seed"][0]}, 3)
        cuts = (choice < 0.5) if mixup and cutmix else tf.constant(bool(cutmix))
        # In float32, both gammas of a small alpha could round to 0.
        alpha = tf.cast(tf.where(cuts, float(cutmix), float(mixup)), tf.float64)
        gammas = tf.random.stateless_gamma([2], drawn["seed"], alpha, dtype=tf.float64)
        share = tf.cast(gammas[0] / tf.reduce_sum(gammas), tf.float32)

        images = tf.cast(pair["image"], tf.float32)
        rows, columns = (
            tf.abs((tf.range(side, dtype=tf.float32) + 0.5) / side - middle) < tf.sqrt(share) / 2
            for side, middle in zip(images.shape[1:3], center, strict=True)
        )
        shares = tf.where(cuts, tf.cast(rows[:, None] & columns, tf.float32), share)
        images += shares[..., None] * (images[::-1] - images)
        labels = pair["label"] + tf.reduce_mean(shares) * (pair["label"][::-1] - pair["label"])
        return pair | {"image": images, "label": labels}

    def transform(samples: tf.data.Dataset) -> tf.data.Dataset:
        if not (mixup or cutmix):
            return samples
        return samples.batch(2, drop_remainder=True).map(mix, tf.data.AUTOTUNE).unbatch()

    return transform
