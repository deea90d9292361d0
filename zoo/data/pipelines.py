"""Records as `tf.data` streams of samples.

A sample is a dict of tensors, with the keys that `Record.read` describes.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from zoo.data.objects import MASK_SIZE
from zoo.data.records import Record

Sample = dict[str, tf.Tensor]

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


def training_samples(
    records: Sequence[Record],
    batch_size: int,
    *,
    seed: int = 0,
    first_step: int = 0,
    context: tf.distribute.InputContext | None = None,
    views: int | None = None,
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
    """
    context = context or tf.distribute.InputContext()
    share = batch_size // context.num_input_pipelines

    @functools.lru_cache(maxsize=2)
    def order(pass_number: int) -> np.ndarray:
        return np.random.default_rng([seed, pass_number]).permutation(len(records))

    def index_at(position: int) -> np.int64:
        pass_number, place = divmod(int(position), len(records))
        return np.int64(order(pass_number)[place])

    @tf.autograph.experimental.do_not_convert
    def sample_at(read_so_far: tf.Tensor) -> Sample:
        step = first_step + read_so_far // share
        view = position = (
            step * batch_size + context.input_pipeline_id * share + read_so_far % share
        )
        if views:
            index = tf.reshape(
                tf.numpy_function(index_at, [position], tf.int64, stateful=False), []
            )
            view = position // len(records) % views * len(records) + index
        sample = _read(lambda each: records[int(index_at(each))], records[0].keys, position)
        return {**sample, "seed": tf.stack([seed, view])}

    # `repeat` marks the stream as endless, which spares replicas a check for its end at each step.
    return tf.data.Dataset.counter().repeat().map(sample_at, tf.data.AUTOTUNE)


def validation_samples(records: Sequence[Record]) -> tf.data.Dataset:
    """Each record once, in order, at its original size."""
    keys = records[0].keys if records else ["image"]
    sample_at = functools.partial(_read, records.__getitem__, keys)
    return tf.data.Dataset.range(len(records)).map(sample_at, tf.data.AUTOTUNE).prefetch(2)


@tf.autograph.experimental.do_not_convert
def _read(record_at: Callable[[int], Record], keys: Sequence[str], position: tf.Tensor) -> Sample:
    def read(position: np.ndarray) -> list[np.ndarray]:
        sample = record_at(int(position)).read()
        return [sample[key] for key in keys]

    types = [_SPECS[key].dtype for key in keys]
    parts = tf.nest.flatten(tf.numpy_function(read, [position], types, stateful=False))
    return {k: tf.ensure_shape(part, _SPECS[k].shape) for k, part in zip(keys, parts, strict=True)}
