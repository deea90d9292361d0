"""Counts a network's arithmetic."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from zoo.ops.kernels import portable_kernels


def multiply_adds(network: Callable[[tf.Tensor], Any], size: tuple[int, int]) -> int:
    """Counts the multiply-adds of convs and matrix products for one image. Each is two FLOPs."""
    with portable_kernels():  # The stock atrous conv pads its input.
        traced = tf.function(lambda images: network(images), autograph=False)
        graph = traced.get_concrete_function(tf.TensorSpec([1, *size, 3], tf.uint8)).graph
    return sum(map(_cost, graph.get_operations()))


def _cost(operation: tf.Operation) -> int:
    inputs, outputs = operation.inputs, operation.outputs
    match operation.type:
        case "Conv2D" | "MatMul":
            values, weights_per_value = outputs[0].shape, inputs[1].shape[:-1]
        case "BatchMatMulV2":
            values, weights_per_value = outputs[0].shape, inputs[0].shape[-1:]
        case "DepthwiseConv2dNative":
            values, weights_per_value = outputs[0].shape, inputs[1].shape[:2]
        case "Conv2DBackpropInput":  # A transposed convolution: each input is spread by the kernel.
            values, weights_per_value = inputs[2].shape, inputs[1].shape[:-1]
        case "Einsum" if b"..." not in operation.get_attr("equation"):  # As in attention.
            indices = operation.get_attr("equation").decode().partition("->")[0].replace(",", "")
            sides = [side for each in inputs for side in each.shape]
            return math.prod(dict(zip(indices, sides, strict=True)).values())
        case _:
            return 0
    return math.prod(values) * math.prod(weights_per_value)
