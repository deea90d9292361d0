"""What the instance heads should predict, from an augmented sample's labels."""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from zoo.ops import instances

Tensors = dict[str, tf.Tensor]

_JITTER = 0.05  # Of an instance's extent.
_FALSE_PEAK_RATE = 0.2


class Instances(NamedTuple):
    """One frame's view of N instances, of which those that it lacks have no area."""

    owners: tf.Tensor
    is_crowd: tf.Tensor
    areas: tf.Tensor
    centers: tf.Tensor

    @property
    def points(self) -> tf.Tensor:
        return instances.pixel_grid(tf.shape(self.owners))


def find_instances(sample: Mapping[str, tf.Tensor], is_thing: tf.Tensor) -> list[Instances]:
    """For the sample's frame and any other, in which an instance then has the same number."""
    prefixes = ["", "other_"] if "other_mask" in sample else [""]
    masks, ids = (
        tf.stack([tf.cast(sample[prefix + key], tf.int64) for prefix in prefixes])
        for key in ("mask", "instances")
    )
    num_classes = is_thing.shape[0]
    on_thing = tf.gather(tf.pad(is_thing, [(0, 1)]), tf.minimum(masks, num_classes))
    # Classes may each count from 1. The leading 0 makes "no instance" the first unique key.
    keys = tf.where(on_thing & (ids > 0), ids * num_classes + masks, 0)
    unique, owners = tf.unique(tf.pad(tf.reshape(keys, [-1]), [(1, 0)]))
    count, owners = tf.size(unique) - 1, tf.reshape(owners[1:], tf.shape(masks))
    points = instances.pixel_grid(tf.shape(masks)[1:])
    return [
        Instances(
            owners[frame],
            on_thing[frame] & (owners[frame] == 0),
            instances.areas(owners[frame], count),
            tf.round(instances.means(points, owners[frame], count)),
        )
        for frame in range(len(prefixes))
    ]


def heatmap(found: Instances, sigma: float) -> tf.Tensor:
    return instances.heatmap(found.centers[found.areas > 0], tf.shape(found.owners), sigma)


def offsets(name: str, pixels: Instances, aims: Instances) -> Tensors:
    """From the `pixels` of each instance to its centre in `aims`, if that has it.

    Returns `name`, `[H, W, 2]`, and `<name>_weights`, `[H, W]`.
    """
    weights = instances.paint(tf.cast(aims.areas > 0, tf.float32), pixels.owners)
    vectors = instances.paint(aims.centers, pixels.owners) - pixels.points
    return {name: vectors * weights[..., None], f"{name}_weights": weights}


def as_if_predicted(found: Instances, sigma: float, seed: tf.Tensor) -> tuple[Instances, tf.Tensor]:
    """Moves each centre a little, and draws a heatmap of them in which some have a false twin."""
    count = tf.size(found.areas)
    first, second, third = tf.unstack(tf.random.split(seed, 3))
    spread = _JITTER * instances.extents(found.points, found.owners, count)
    moved = tf.round(found.centers + spread * tf.random.stateless_normal([count, 2], first))
    twins = moved + spread * tf.random.stateless_normal([count, 2], second)
    is_present = found.areas > 0
    has_twin = is_present & (tf.random.stateless_uniform([count], third) < _FALSE_PEAK_RATE)
    peaks = tf.concat([moved[is_present], twins[has_twin]], axis=0)
    return found._replace(centers=moved), instances.heatmap(peaks, tf.shape(found.owners), sigma)
