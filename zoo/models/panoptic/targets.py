"""What the instance heads should predict, from an augmented sample's labels."""

from collections.abc import Mapping
from typing import NamedTuple

from keras import ops

from zoo.ops import instances
from zoo.ops.backend import Tensor, Tensors, tf
from zoo.ops.indexing import gather

_JITTER = 0.05  # Of an instance's extent.
_FALSE_PEAK_RATE = 0.2


class Instances(NamedTuple):
    """One frame's view of N instances, of which those that it lacks have no area."""

    instance_map: Tensor
    is_crowd: Tensor
    areas: Tensor
    centers: Tensor

    @property
    def points(self) -> Tensor:
        return instances.pixel_grid(ops.shape(self.instance_map))


def find_instances(sample: Mapping[str, Tensor], is_thing: Tensor) -> list[Instances]:
    """For the sample's frame and any other, in which an instance then has the same number."""
    prefixes = ["", "other_"] if "other_mask" in sample else [""]
    masks, ids = (
        ops.stack([ops.cast(sample[prefix + key], "int64") for prefix in prefixes])
        for key in ("mask", "instances")
    )
    num_classes = is_thing.shape[0]
    on_thing = gather(ops.pad(is_thing, [(0, 1)]), ops.minimum(masks, num_classes))
    # Classes may each count from 1. The leading 0 makes "no instance" the first unique key.
    keys = ops.where(on_thing & (ids > 0), ids * num_classes + masks, 0)
    unique, instance_map = tf.unique(ops.pad(ops.reshape(keys, [-1]), [(1, 0)]))
    count, instance_map = ops.size(unique) - 1, ops.reshape(instance_map[1:], ops.shape(masks))
    points = instances.pixel_grid(ops.shape(masks)[1:])
    return [
        Instances(
            instance_map[frame],
            on_thing[frame] & (instance_map[frame] == 0),
            instances.areas(instance_map[frame], count),
            ops.round(instances.means(points, instance_map[frame], count)),
        )
        for frame in range(len(prefixes))
    ]


def heatmap(found: Instances, sigma: float) -> Tensor:
    return instances.heatmap(found.centers[found.areas > 0], ops.shape(found.instance_map), sigma)


def offsets(name: str, pixels: Instances, aims: Instances) -> Tensors:
    """From the `pixels` of each instance to its centre in `aims`, if that has it.

    Returns `name`, `[H, W, 2]`, and `<name>_weights`, `[H, W]`.
    """
    weights = instances.paint(ops.cast(aims.areas > 0, "float32"), pixels.instance_map)
    vectors = instances.paint(aims.centers, pixels.instance_map) - pixels.points
    return {name: vectors * weights[..., None], f"{name}_weights": weights}


def as_if_predicted(found: Instances, sigma: float, seed: Tensor) -> tuple[Instances, Tensor]:
    """Moves each centre a little, and draws a heatmap of them with a few false peaks."""
    count = ops.size(found.areas)
    first, second, third = ops.unstack(tf.random.split(seed, 3))
    spread = _JITTER * instances.extents(found.points, found.instance_map, count)
    moved = ops.round(found.centers + spread * tf.random.stateless_normal([count, 2], first))
    false_peaks = moved + spread * tf.random.stateless_normal([count, 2], second)
    is_present = found.areas > 0
    has_false_peak = is_present & (tf.random.stateless_uniform([count], third) < _FALSE_PEAK_RATE)
    peaks = ops.concatenate([moved[is_present], false_peaks[has_false_peak]], axis=0)
    return found._replace(centers=moved), instances.heatmap(
        peaks, ops.shape(found.instance_map), sigma
    )
