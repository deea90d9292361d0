"""What the instance heads should predict, from an augmented sample's labels."""

from collections.abc import Mapping
from typing import NamedTuple

from keras import ops

from zoo.models.panoptic.runs import Runs
from zoo.ops.backend import Tensor, Tensors, tf
from zoo.ops.image import instances
from zoo.ops.indexing import gather, segment_sum

_JITTER = 0.05  # As a fraction of an instance's extent.
_FALSE_PEAK_RATE = 0.2


class Instances(NamedTuple):
    """One frame's view of N instances, of which those that it lacks have no area.

    Attributes:
        numbers: `[R]`: the instance of each of the R `runs`, from 1, or else 0.
        classes: `[R]`: the class of each run.
        is_crowd: `[R]`: whether that is a thing without an instance.
        areas: `[N]`, in pixels.
        centers: `[N, 2]` as (y, x).
    """

    runs: Runs
    numbers: Tensor
    classes: Tensor
    is_crowd: Tensor
    areas: Tensor
    centers: Tensor

    def paint(self, values: Tensor) -> Tensor:
        """Spreads `[N]` or `[N, 2]` over each instance's pixels, to `[H, W]` or `[H, W, 2]`.

        The result is float32, and 0 where there is no instance.
        """
        return self.runs.paint(instances.paint(ops.cast(values, "float32"), self.numbers))


def find_instances(sample: Mapping[str, Tensor], is_thing: Tensor) -> list[Instances]:
    """Finds the instances in the `[H, W]` labels of the sample's frame and any other frame.

    An instance has the same number in both. `is_thing` is boolean `[classes]`.
    """
    num_classes, frames, keys = is_thing.shape[0], [], []
    for prefix in ["", "other_"] if "other_mask" in sample else [""]:
        maps = sample[f"{prefix}mask"], sample[f"{prefix}instances"]
        runs = Runs(*maps)
        classes, ids = (ops.cast(runs.of(labels), "int64") for labels in maps)
        on_thing = gather(ops.pad(is_thing, [(1, 1)]), ops.clip(classes, -1, num_classes) + 1)
        frames.append((runs, classes, on_thing))
        keys.append(ops.where(on_thing & (ids > 0), ids * num_classes + classes, 0))
    # Classes may each count from 1. The leading 0 makes "no instance" the first unique key.
    unique, numbers = tf.unique(ops.pad(ops.concatenate(keys), [(1, 0)]))
    count, frame_instances = ops.size(unique) - 1, []
    by_frame = tf.split(numbers[1:], [ops.size(key) for key in keys])
    for (runs, classes, on_thing), frame_numbers in zip(frames, by_frame, strict=True):
        areas = segment_sum(runs.lengths, frame_numbers - 1, count)
        middles = _wide(runs.firsts + runs.lasts) / 2
        sums = segment_sum(middles * _wide(runs.lengths)[:, None], frame_numbers - 1, count)
        centers = ops.round(ops.cast(sums / _wide(ops.maximum(areas, 1))[:, None], "float32"))
        frame_instances.append(
            Instances(runs, frame_numbers, classes, on_thing & (frame_numbers == 0), areas, centers)
        )
    return frame_instances


def heatmap(frame: Instances, sigma: float) -> Tensor:
    """Returns the `[H, W]` heatmap of the centres of a frame's instances."""
    return instances.heatmap(frame.centers[frame.areas > 0], frame.runs.size, sigma)


def offsets(name: str, pixels: Instances, aims: Instances) -> Tensors:
    """Computes offsets from the `pixels` of each instance to its centre in `aims`, if it has one.

    Returns `name`, `[H, W, 2]`, and `<name>_weights`, `[H, W]`.
    """
    is_there = aims.areas > 0  # The centre of any other is 0.
    points = instances.pixel_grid(pixels.runs.size) * pixels.paint(ops.stack([is_there] * 2, 1))
    return {name: pixels.paint(aims.centers) - points, f"{name}_weights": pixels.paint(is_there)}


def jitter_centers(frame: Instances, sigma: float, seed: Tensor) -> tuple[Instances, Tensor]:
    """Jitters each centre, and draws an `[H, W]` heatmap of them with a few false peaks."""
    count = ops.size(frame.areas)
    first, second, third = ops.unstack(tf.random.split(seed, 3))
    ends, owners = ops.stack([frame.runs.firsts, frame.runs.lasts]), ops.stack([frame.numbers] * 2)
    spread = _JITTER * instances.extents(ends, owners, count)
    moved = ops.round(frame.centers + spread * tf.random.stateless_normal([count, 2], first))
    false_peaks = moved + spread * tf.random.stateless_normal([count, 2], second)
    is_present = frame.areas > 0
    has_false_peak = is_present & (tf.random.stateless_uniform([count], third) < _FALSE_PEAK_RATE)
    peaks = ops.concatenate([moved[is_present], false_peaks[has_false_peak]], axis=0)
    return frame._replace(centers=moved), instances.heatmap(peaks, frame.runs.size, sigma)


def _wide(values: Tensor) -> Tensor:
    return ops.cast(values, "float64")
