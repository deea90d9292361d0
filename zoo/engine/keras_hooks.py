"""Every use of Keras' and TensorFlow's private names, so that an upgrade breaks one file only."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator

import keras
from keras.src.backend.common.masking import get_keras_mask
from keras.src.trainers.data_adapters import array_slicing, get_data_adapter
from keras.src.trainers.trainer import model_supports_jit

from zoo.ops.backend import tf

mask_of = get_keras_mask
split_off_validation = array_slicing.train_validation_split
data_adapter = get_data_adapter
supports_jit = model_supports_jit


def sublayers(layer: keras.Layer, *, recursive: bool = False) -> list[keras.Layer]:
    return layer._flatten_layers(include_self=False, recursive=recursive)


def clear_added_losses(model: keras.Model) -> None:
    model._clear_losses()


def added_losses(model: keras.Model) -> list[tf.Tensor]:
    """Returns the scalars from `add_loss` and activity regularisers, without weight penalties."""
    return [loss for layer in model._flatten_layers() for loss in layer._get_own_losses()]


def drop_loss_tracker(model: keras.Model) -> None:
    model._loss_tracker = None


def compiled_metrics(model: keras.Model) -> keras.Metric | None:
    return getattr(model, "_compile_metrics", None) if model.compiled else None


def restored_epoch(model: keras.Model) -> int | None:
    """Returns the epoch at which `keras.callbacks.BackupAndRestore` wants `fit` to resume."""
    return model._initial_epoch


@contextlib.contextmanager
def uncompiled(model: keras.Model) -> Iterator[None]:
    """Hides optimizers and metrics, so that a file saved inside the block holds the model alone."""
    training_only = (keras.optimizers.Optimizer, keras.metrics.Metric)
    hidden = {key: value for key, value in vars(model).items() if isinstance(value, training_only)}
    hidden["compiled"] = model.compiled
    vars(model).update(dict.fromkeys(hidden), compiled=False)
    try:
        yield
    finally:
        vars(model).update(hidden)


def expect_summed_gradients(optimizer: keras.optimizers.Optimizer) -> None:
    """Stops the optimizer summing over replicas, which it would do only after clipping."""
    optimizer._all_reduce_sum_gradients = list


def take_over_accumulation(optimizer: keras.optimizers.Optimizer) -> int:
    """Turns off Keras' accumulation, which crashes on replicas, and returns its step count."""
    if optimizer.gradient_accumulation_steps:
        optimizer._zoo_accumulation_steps = optimizer.gradient_accumulation_steps
        optimizer.gradient_accumulation_steps = None
    return getattr(optimizer, "_zoo_accumulation_steps", 1)


def variable_key(optimizer: keras.optimizers.Optimizer, variable: keras.Variable) -> Hashable:
    """Returns a key that is the same for a Keras variable and for each replica's copy of it."""
    return optimizer._var_key(variable)


def variable_index(optimizer: keras.optimizers.Optimizer, variable: keras.Variable) -> int:
    """Returns the variable's index in the optimizer's lists of slots."""
    return optimizer._get_variable_index(variable)


def adam_moments(
    adam: keras.optimizers.Adam, variable: keras.Variable
) -> tuple[keras.Variable, keras.Variable]:
    index = variable_index(adam, variable)
    return adam._momentums[index], adam._velocities[index]


def allows_decay(optimizer: keras.optimizers.Optimizer, variable: keras.Variable) -> bool:
    """Returns False for the variables that the user passed to `exclude_from_weight_decay`."""
    return type(optimizer)._use_weight_decay(optimizer, variable)


def limit_decay(
    optimizer: keras.optimizers.Optimizer, decays: Callable[[keras.Variable], bool]
) -> None:
    optimizer._use_weight_decay = decays


def moving_averages(optimizer: keras.optimizers.Optimizer) -> list[keras.Variable]:
    return list(optimizer._model_variables_moving_average) if optimizer.use_ema else []


def replicas_meet_in_merge_calls() -> bool:
    """Returns whether updates pause the replicas' threads, which no `tf.cond` may enclose."""
    mirrored = (tf.distribute.MirroredStrategy, tf.distribute.MultiWorkerMirroredStrategy)
    return (
        isinstance(tf.distribute.get_strategy(), mirrored)
        and not tf.__internal__.distribute.strategy_supports_no_merge_call()
    )


def outputs_by_name(model: keras.Model) -> dict[str, keras.KerasTensor]:
    """Returns each layer's symbolic output, of any shape, in the order of this model's graph.

    A layer may have other outputs in other models.
    """
    graph = getattr(model, "_functional", model)  # A `Sequential` keeps it apart.
    return {
        node.operation.name: node.outputs[0]
        for depth in sorted(graph._nodes_by_depth, reverse=True)
        for node in graph._nodes_by_depth[depth]
        if len(node.outputs) == 1
    }
