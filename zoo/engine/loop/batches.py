"""Whatever `fit` and `evaluate` accept, as a distributed stream of batches."""

from __future__ import annotations

import atexit
import gc
import sys
from typing import Any

import keras

from zoo.engine import keras_hooks
from zoo.errors import UserError
from zoo.ops import accelerators
from zoo.ops.backend import tf

_LAST_ERROR = "last_exc", "last_value", "last_traceback"


class Batches:
    """Arrays, a data set or a generator, shared out over the replicas of `strategy`.

    Attributes:
        steps: The batches in an epoch, or None where only the end of the data will tell.
    """

    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        steps: int | None = None,
        shuffle: bool = False,
        **options: Any,
    ) -> None:
        is_indexed = isinstance(x, keras.utils.PyDataset) or all(
            hasattr(part, "shape") for part in keras.tree.flatten(x)
        )
        self._adapter = keras_hooks.data_adapter(
            x, y, sample_weight, steps_per_epoch=steps, shuffle=shuffle and is_indexed, **options
        )
        dataset = self._adapter.get_tf_dataset()
        if steps is None and _is_endless(dataset):
            raise UserError(
                "The data set repeats for ever. Give `fit` steps_per_epoch, or `evaluate` steps."
            )
        if not isinstance(dataset, tf.distribute.DistributedDataset):
            dataset = strategy.experimental_distribute_dataset(dataset)
        self._dataset = _on_the_gpu(dataset)
        self._spans_epochs = steps is not None
        self.steps = steps or self._adapter.num_batches
        self.iterator: Any = None

    @property
    def replica_spec(self) -> Any:
        """One replica's batch, as symbolic Keras tensors."""

        def symbolic(spec: Any) -> keras.KerasTensor:
            spec = tf.nest.flatten(spec, expand_composites=True)[0]
            return keras.KerasTensor(tuple(spec.shape), spec.dtype.name)

        return tf.nest.map_structure(symbolic, self._dataset.element_spec)

    def begin_epoch(self) -> None:
        self._adapter.on_epoch_begin()
        if self.iterator is None or not self._spans_epochs:
            self.iterator = iter(self._dataset)

    def end_epoch(self) -> None:
        self._adapter.on_epoch_end()

    def start_over(self) -> bool:
        """Goes back to the first batch, if epochs are counted in steps and not in passes."""
        if self._spans_epochs:
            self.iterator = iter(self._dataset)
        return self._spans_epochs


def _on_the_gpu(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Prefetches the next batch to the GPU. A strategy other than the default does that itself."""
    if isinstance(dataset, tf.distribute.DistributedDataset) or not accelerators.on_gpu():
        return dataset
    if not all(isinstance(spec, tf.TensorSpec) for spec in tf.nest.flatten(dataset.element_spec)):
        return dataset
    return dataset.apply(tf.data.experimental.prefetch_to_device(accelerators.first().name, 2))


def _is_endless(dataset: tf.data.Dataset) -> bool:
    cardinality = dataset.cardinality() if callable(dataset.cardinality) else dataset.cardinality
    return bool(cardinality == tf.data.INFINITE_CARDINALITY)


def untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Turns autotuning off, for a short read.

    Dropping an iterator waits for its autotuner, which may take a second.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


@atexit.register
def _free_the_iterator_of_a_failed_fit() -> None:
    """Lets go of an uncaught error, whose frames hold the iterator.

    Freeing an iterator waits for its threads. Later in Python's shutdown, they could never finish.
    """
    if hasattr(sys, "last_value"):
        for name in _LAST_ERROR:
            vars(sys).pop(name, None)
        gc.collect()
