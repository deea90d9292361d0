"""The optimizers with momentum as one kernel for each variable, which updates in place."""

from __future__ import annotations

from collections.abc import Callable

import keras

from zoo.engine import keras_hooks
from zoo.ops.backend import tf
from zoo.ops.kernels import use_fused_kernels


def update_step_of(optimizer: keras.optimizers.Optimizer) -> Callable[..., None]:
    """Returns the `update_step` of the optimizer's class, or an equal one that is fused.

    Keras' Adam takes twelve passes over a variable. Its SGD puts each velocity into a new buffer;
    those outlive the step, and split the allocator's free space until all of it has been touched.
    """
    kind = type(optimizer)
    if use_fused_kernels() and kind is keras.optimizers.SGD and optimizer.momentum:
        return _sgd
    is_adam = kind in (keras.optimizers.Adam, keras.optimizers.AdamW)
    return adam_update if is_adam else kind.update_step


def _sgd(
    sgd: keras.optimizers.SGD, gradient: tf.Tensor, variable: tf.Variable, rate: tf.Tensor
) -> None:
    tf.raw_ops.ResourceApplyKerasMomentum(
        var=variable.handle,
        accum=sgd.momentums[keras_hooks.variable_index(sgd, variable)].handle,
        lr=tf.cast(rate, variable.dtype),
        grad=tf.cast(gradient, variable.dtype),
        momentum=tf.constant(sgd.momentum, variable.dtype),
        use_nesterov=sgd.nesterov,
    )


def adam_update(
    adam: keras.optimizers.Adam, gradient: tf.Tensor, variable: tf.Variable, rate: tf.Tensor
) -> None:
    """Does Adam's `update_step`, with a gradient of the variable's shape."""
    if adam.amsgrad or not use_fused_kernels():
        keras.optimizers.Adam.update_step(adam, gradient, variable, rate)
        return
    first, second = keras_hooks.adam_moments(adam, variable)
    numbers = adam.beta_1, adam.beta_2, adam.epsilon
    beta_1, beta_2, epsilon = (tf.constant(value, variable.dtype) for value in numbers)
    step = tf.cast(adam.iterations + 1, variable.dtype)
    tf.raw_ops.ResourceApplyAdam(
        var=variable.handle,
        m=first.handle,
        v=second.handle,
        beta1_power=beta_1**step,
        beta2_power=beta_2**step,
        lr=tf.cast(rate, variable.dtype),
        beta1=beta_1,
        beta2=beta_2,
        epsilon=epsilon,
        grad=tf.cast(gradient, variable.dtype),
    )
