"""Leaves half precision for the arithmetic that needs more."""

import tensorflow as tf


def at_least_float32(tensor: tf.Tensor) -> tf.Tensor:
    tensor = tf.convert_to_tensor(tensor)
    return tensor if tensor.dtype == tf.float64 else tf.cast(tensor, tf.float32)
