"""Gradients that hold nothing of the forward pass but its inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from zoo.ops.backend import tf
from zoo.ops.kernels import use_tuned_kernels


def rematerialized(function: Callable[..., tf.Tensor], *inputs: tf.Tensor) -> tf.Tensor:
    """Runs `function(*inputs)`, of any shapes, and recomputes its work in the backward pass.

    That suits a convolution of padded or transformed copies. Its gradient needs the copies, which
    are large and cheap, and not the product, which the graph then leaves out. With a shape that is
    not static, the product would be run for its shape, so the copies are kept.
    """
    is_static = all(None not in tuple(tensor.shape) for tensor in inputs)
    if not (is_static and use_tuned_kernels() and tf.inside_function()):
        return function(*inputs)

    @tf.custom_gradient
    def run(*inputs: tf.Tensor) -> tuple[tf.Tensor, Any]:
        def gradients(upstream: tf.Tensor) -> list[tf.Tensor]:
            with tf.control_dependencies([upstream]):  # Or they would be made at once.
                again = [tf.identity(tensor) for tensor in inputs]
            with tf.GradientTape() as tape:
                tape.watch(again)
                outputs = function(*again)
            return tape.gradient(outputs, again, upstream)

        return function(*inputs), gradients

    return run(*map(tf.convert_to_tensor, inputs))
