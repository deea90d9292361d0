"""What the instance heads should predict, from an augmented sample's labels."""

from collections.abc import Mapping
from typing import NamedTuple

from keras import ops

from zoo.models.panoptic.runs import Runs
from zoo.ops.backend import Tensor, Tensors, tf
from zoo.ops.image import instances
from zoo.ops.indexing import gather, segment_sum

_JITTER = 0.05  # Of an instance's extent.
_FALSE_PEAK_RATE = 0.2


class Instances(NamedTuple):
    """One frame's view of N instances, of which those that it lacks have no area.

    Attributes:
        numbers: The instance of each of the `runs`, from 1, or else 0.
        classes: The class of each, and `is_crowd` whether that is a thing without an instance.
    """

    runs: Runs
    numbers: Tensor
    classes: Tensor
    is_crowd: Tensor
    areas: Tensor
    centers: Tensor

    def paint(self, values: Tensor) -> Tensor:
        """Gives each pixel its instance's row of `[N]` or `[N, 2]` as float32, and others zeros."""
        return self.runs.paint(instances.paint(ops.cast(values, "float32"), self.numbers))


def find_instances(sample: Mapping[str, Tensor], is_thing: Tensor) -> list[Instances]:
    """For the sample's frame and any other, in which an instance then has the same number."""
    num_classes, frames, keys = is_thing.shape[0], [], []
    for prefix in ["", "other_"] if "other_mask" in sample else [""]:
        maps = sample[f"{prefix}mask"], sample[f"{prefix}instances"]
        runs = Runs(*maps)
        classes, ids = (ops.cast(runs.of(each), "int64") for each in maps)
        on_thing = gather(ops.pad(is_thing, [(0, 1)]), ops.minimum(classes, num_classes))
        frames.append((runs, classes, on_thing))
        keys.append(ops.where(on_thing & (ids > 0), ids * num_classes + classes, 0))
    # Classes may each count from 1. The leading 0 makes "no instance" the first unique key.
    unique, numbers = tf.unique(ops.pad(ops.concatenate(keys), [(1, 0)]))
    count, found = ops.size(unique) - 1, []
    by_frame = tf.split(numbers[1:], [ops.size(each) for each in keys])
    for (runs, classes, on_thing), own in zip(frames, by_frame, strict=True):
        areas = segment_sum(runs.lengths, own - 1, count)
        middles = _wide(runs.firsts + runs.lasts) / 2
        sums = segment_sum(middles * _wide(runs.lengths)[:, None], own - 1, count)
        centers = ops.round(ops.cast(sums / _wide(ops.maximum(areas, 1))[:, None], "float32"))
        found.append(Instances(runs, own, classes, on_thing & (own == 0), areas, centers))
    return found


def heatmap(found: Instances, sigma: float) -> Tensor:
    return instances.heatmap(found.centers[found.areas > 0], found.runs.size, sigma)


def offsets(name: str, pixels: Instances, aims: Instances) -> Tensors:
    """From the `pixels` of each instance to its centre in `aims`, if that has it.

    Returns `name`, `[H, W, 2]`, and `<name>_weights`, `[H, W]`.
    """
    is_there = aims.areas > 0  # The centre of any other is 0.
    points = instances.pixel_grid(pixels.runs.size) * pixels.paint(ops.stack([is_there] * 2, 1))
    return {name: pixels.paint(aims.centers) - points, f"{name}_weights": pixels.paint(is_there)}


def as_if_predicted(found: Instances, sigma: float, seed: Tensor) -> tuple[Instances, Tensor]:
    """Moves each centre a little, and draws a heatmap of them with a few false peaks."""
    count = ops.size(found.areas)
    first, second, third = ops.unstack(tf.random.split(seed, 3))
    ends, owners = ops.stack([found.runs.firsts, found.runs.lasts]), ops.stack([found.numbers] * 2)
    spread = _JITTER * instances.extents(ends, owners, count)
    moved = ops.round(found.centers + spread * tf.random.stateless_normal([count, 2], first))
    false_peaks = moved + spread * tf.random.stateless_normal([count, 2], second)
    is_present = found.areas > 0
    has_false_peak = is_present & (tf.random.stateless_uniform([count], third) < _FALSE_PEAK_RATE)
    peaks = ops.concatenate([moved[is_present], false_peaks[has_false_peak]], axis=0)
    return found._replace(centers=moved), instances.heatmap(peaks, found.runs.size, sigma)


def _wide(values: Tensor) -> Tensor:
    return ops.cast(values, "float64")
