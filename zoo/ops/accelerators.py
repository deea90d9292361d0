"""Detects a GPU or a TPU, and holds the helpers that only matter on one."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from zoo.ops.backend import ON_TENSORFLOW, tf


def first() -> Any:
    """Returns the first logical device that is not a CPU, or None."""
    devices = tf.config.list_logical_devices() if ON_TENSORFLOW else []
    return next((device for device in devices if device.device_type != "CPU"), None)


def on_gpu() -> bool:
    return (device := first()) is not None and device.device_type == "GPU"


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """Turns TensorFloat-32 off inside the block.

    From Ampere on, a GPU otherwise rounds the inputs of float32 products to 10 bits.
    """
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def fused(function: Callable[..., Any], *inputs: tf.Tensor) -> Any:
    """Runs `function(*inputs)`, of any shapes, as one XLA program, and its gradient as another.

    Nothing but the inputs is held between the two. It is for the element-wise work of a step that
    is not compiled as a whole.
    """
    forward, backward = _compiled(function)

    @tf.custom_gradient
    def run(*inputs: tf.Tensor) -> tuple[tf.Tensor, Any]:
        return forward(*inputs), lambda upstream: backward(upstream, *inputs)

    return run(*map(tf.convert_to_tensor, inputs))


@functools.cache
def _compiled(function: Callable[..., Any]) -> tuple[Any, Any]:
    def gradients(upstream: tf.Tensor, *inputs: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = function(*inputs)
        return list(tape.gradient(output, inputs, upstream))

    compiled = functools.partial(tf.function, jit_compile=True, autograph=False)
    return compiled(function), compiled(gradients)
