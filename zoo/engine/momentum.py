"""SGD with momentum as one kernel for each variable, which updates in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import keras

from zoo.engine import keras_hooks
from zoo.ops.backend import tf
from zoo.ops.kernels import use_tuned_kernels


def update_step_of(optimizer: keras.optimizers.Optimizer) -> Callable[..., None]:
    """The `update_step` of the optimizer's class, or an equal one that needs less memory.

    Keras' SGD puts each velocity into a new buffer. Those outlive the step, and split the
    allocator's free space until all of it has been touched.
    """
    is_momentum = type(optimizer) is keras.optimizers.SGD and optimizer.momentum
    return _in_place if is_momentum and use_tuned_kernels() else type(optimizer).update_step


def _in_place(sgd: keras.optimizers.SGD, gradient: tf.Tensor, variable: Any, rate: Any) -> None:
    tf.raw_ops.ResourceApplyKerasMomentum(
        var=variable.handle,
        accum=sgd.momentums[keras_hooks.variable_index(sgd, variable)].handle,
        lr=tf.cast(rate, variable.dtype),
        grad=tf.cast(gradient, variable.dtype),
        momentum=tf.constant(sgd.momentum, variable.dtype),
        use_nesterov=sgd.nesterov,
    )
