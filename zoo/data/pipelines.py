"""Records as `tf.data` streams of samples.

A sample is a dict of tensors, with the keys that `Record.read` describes.
"""

import functools
import math
import os
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from zoo.data.buckets import Bucket
from zoo.data.objects import MASK_SIZE
from zoo.data.order import StreamOrder
from zoo.data.readers.images.decoder import upright_size
from zoo.data.records import Record

Sample = dict[str, tf.Tensor]

_READERS, _PIXELS_READ_AHEAD = 8, 2**25
_SPECS = {
    "image": tf.TensorSpec([None, None, 3], tf.uint8),
    "source": tf.TensorSpec([None, None, 3], tf.uint8),
    "label": tf.TensorSpec([], tf.int32),
    "labels": tf.TensorSpec([None], tf.int32),
    "mask": tf.TensorSpec([None, None], tf.int32),
    "instances": tf.TensorSpec([None, None], tf.int32),
    "depth": tf.TensorSpec([None, None], tf.float32),
    "boxes": tf.TensorSpec([None, 4], tf.float32),
    "classes": tf.TensorSpec([None], tf.int32),
    "instance_masks": tf.TensorSpec([None, MASK_SIZE, MASK_SIZE], tf.float32),
}
_SPECS |= {f"other_{key}": spec for key, spec in _SPECS.items()}
_SPECS |= {"seed": tf.TensorSpec([2], tf.int64), "canvas": tf.TensorSpec([2], tf.int32)}


def training_samples(
    records: Sequence[Record],
    batch_size: int,
    *,
    seed: int = 0,
    first_step: int = 0,
    context: tf.distribute.InputContext | None = None,
    views: int | None = None,
    buckets: Sequence[Bucket] = (),
) -> tf.data.Dataset:
    """An endless stream, shuffled anew on each pass, in which each sample has its own "seed".

    A sample and its seed depend only on `seed` and its position in the stream. So a run can begin
    at any step, and a worker can read just its own part of each batch.

    >>> samples = data.training_samples([data.Record("a", photos[0], label=1)], batch_size=2)
    >>> sorted(next(iter(samples)))
    ['image', 'label', 'seed']

    Args:
        batch_size: The global one.
        context: From `strategy.distribute_datasets_from_function`; says which worker this is.
        views: Gives each record only so many seeds, one pass after another, so that its
            augmented views repeat.
        buckets: From `aspect_buckets`. Of several, each global batch is from one, and its samples
            have that one's "canvas", int32 `[2]`, to be cropped to.
    """
    context = context or tf.distribute.InputContext()
    share = batch_size // context.num_input_pipelines
    groups = [each.indices for each in buckets] or [np.arange(len(records))]
    order = StreamOrder(groups, batch_size, seed)
    keys = [*records[0].keys, "seed", *["canvas"] * (len(buckets) > 1)]

    def read(read_so_far: int) -> dict[str, np.ndarray]:
        step, place = divmod(read_so_far, share)
        position = (first_step + step) * batch_size + context.input_pipeline_id * share + place
        index, group, passes = order.at(position)
        view = passes % views * len(records) + index if views else position
        sample = records[index].read() | {"seed": np.array([seed, view], np.int64)}
        return sample | ({"canvas": np.array(buckets[group].canvas, np.int32)} if buckets else {})

    sample_at = functools.partial(_read, read, keys)
    # `repeat` marks the stream as endless, which spares replicas a check for its end at each step.
    return tf.data.Dataset.counter().repeat().map(sample_at, tf.data.AUTOTUNE)


def validation_samples(records: Sequence[Record]) -> tf.data.Dataset:
    """Each record once, in order, at its original size."""
    keys = records[0].keys if records else ["image"]
    sample_at = functools.partial(_read, lambda index: records[index].read(), keys)
    pixels = math.prod(upright_size(records[0].image)) if records else 1
    readers = min(os.cpu_count() or 1, _READERS, max(_PIXELS_READ_AHEAD // pixels, 1))
    return tf.data.Dataset.range(len(records)).map(sample_at, readers)


@tf.autograph.experimental.do_not_convert
def _read(
    sample_at: Callable[[int], dict[str, np.ndarray]], keys: Sequence[str], position: tf.Tensor
) -> Sample:
    def read(position: np.ndarray) -> list[np.ndarray]:
        sample = sample_at(int(position))
        return [sample[key] for key in keys]

    types = [_SPECS[key].dtype for key in keys]
    parts = tf.nest.flatten(tf.numpy_function(read, [position], types, stateful=False))
    return {k: tf.ensure_shape(part, _SPECS[k].shape) for k, part in zip(keys, parts, strict=True)}
