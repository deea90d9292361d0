"""Turns records into `tf.data` streams of samples.

A sample is a dict of tensors, with the keys that `Record.read` describes.
"""

import math
import os
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from zoo.data.buckets import Bucket
from zoo.data.fields.kinds import Sample
from zoo.data.fields.schema import kind_of
from zoo.data.order import StreamOrder
from zoo.data.readers.images.decoder import upright_size
from zoo.data.records import Record

_READERS, _PIXELS_READ_AHEAD = 8, 2**25


def training_samples(
    records: Sequence[Record],
    batch_size: int,
    *,
    seed: int = 0,
    first_step: int = 0,
    context: tf.distribute.InputContext | None = None,
    views: int | None = None,
    buckets: Sequence[Bucket] = (),
    steps: int | None = None,
) -> tf.data.Dataset:
    """Returns an endless stream of samples, shuffled on each pass, each with its own "seed".

    A sample and its seed depend only on `seed` and its position in the stream. So a run can begin
    at any step, and a worker can read just its own part of each batch.

    >>> samples = data.training_samples([data.Record("a", photos[0], label=1)], batch_size=2)
    >>> sorted(next(iter(samples)))
    ['image', 'label', 'seed']

    Args:
        batch_size: The global batch size, over all workers.
        context: From `strategy.distribute_datasets_from_function`; says which worker this is.
        views: Gives each record only so many seeds, one pass after another, so that its
            augmented views repeat. A "crop_seed" then differs each time, for `crop_view`.
        buckets: From `aspect_buckets`. With more than one, each global batch comes from a single
            bucket, and its samples get a "canvas", int32 `[2]`: the size to crop them to.
        steps: The length of the run. Each sample then has its "progress", from 0 to 1.
    """
    context = context or tf.distribute.InputContext()
    share = batch_size // context.num_input_pipelines
    groups = [bucket.indices for bucket in buckets] or [np.arange(len(records))]
    order = StreamOrder(groups, batch_size, seed)
    keys = [
        *records[0].keys,
        "seed",
        *["crop_seed"] * bool(views),
        *["canvas"] * (len(buckets) > 1),
        *["progress"] * bool(steps),
    ]

    def read(read_so_far: int) -> dict[str, np.ndarray]:
        step, place = divmod(read_so_far, share)
        position = (first_step + step) * batch_size + context.input_pipeline_id * share + place
        index, group, passes = order.at(position)
        view = passes % views * len(records) + index if views else position
        sample = records[index].read() | {"seed": np.array([seed, view], np.int64)}
        sample["crop_seed"] = np.array([seed, -1 - position], np.int64)
        sample["progress"] = np.array((first_step + step) / (steps or 1), np.float32)
        return sample | ({"canvas": np.array(buckets[group].canvas, np.int32)} if buckets else {})

    # `repeat` marks the stream as endless, which spares replicas a check for its end at each step.
    return tf.data.Dataset.counter().repeat().map(_reader(read, keys), tf.data.AUTOTUNE)


def partners(records: Sequence[Record]) -> Callable[[Sample], Sample]:
    """Makes a transform that replaces a sample by one of `records`, drawn from the sample's seed.

    >>> records = [data.Record("a", photos[0])]
    >>> sorted(data.partners(records)({"seed": np.array([0, 0])}))
    ['image', 'seed']
    """
    read = _reader(lambda index: records[index].read(), records[0].keys)

    @tf.autograph.experimental.do_not_convert
    def partner(sample: Sample) -> Sample:
        now, later = tf.unstack(tf.random.split(sample["seed"]))
        index = tf.random.stateless_uniform([], now, 0, len(records), tf.int64)
        return read(index) | {"seed": later}

    return partner


def validation_samples(records: Sequence[Record]) -> tf.data.Dataset:
    """Returns a stream that has each record once, in order, at its original size."""
    keys = records[0].keys if records else ["image"]
    sample_at = _reader(lambda index: records[index].read(), keys)
    pixels = math.prod(upright_size(records[0].image)) if records else 1
    readers = min(os.cpu_count() or 1, _READERS, max(_PIXELS_READ_AHEAD // pixels, 1))
    return tf.data.Dataset.range(len(records)).map(sample_at, readers)


def _reader(
    sample_at: Callable[[int], dict[str, np.ndarray]], keys: Sequence[str]
) -> Callable[[tf.Tensor], Sample]:
    """Wraps `sample_at` for `Dataset.map`, with the dtypes and shapes of its fields' kinds."""
    specs = {key: kind_of(key).spec for key in keys}
    dtypes = [spec.dtype for spec in specs.values()]

    def read_arrays(position: np.ndarray) -> list[np.ndarray]:
        sample = sample_at(int(position))
        return [np.asarray(sample[key], spec.dtype.as_numpy_dtype) for key, spec in specs.items()]

    @tf.autograph.experimental.do_not_convert
    def read(position: tf.Tensor) -> Sample:
        values = tf.nest.flatten(tf.numpy_function(read_arrays, [position], dtypes, stateful=False))
        return {
            key: tf.ensure_shape(value, spec.shape)
            for (key, spec), value in zip(specs.items(), values, strict=True)
        }

    return read
