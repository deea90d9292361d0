"""Layers whose kernel is divided by its largest singular value (Miyato et al., 2018).

Keras' `SpectralNormalization` overwrites the kernel instead, so no gradient passes through that.
"""

from typing import Any

import keras
import tensorflow as tf

from zoo.layers.conv import CenteredConv2D
from zoo.ops.precision import at_least_float32


class _Spectral(keras.Layer):
    """Takes one step of power iteration in each call, and keeps its result only in training."""

    # Those of Conv2D and Dense know of a kernel and a bias only.
    save_own_variables = keras.Layer.save_own_variables
    load_own_variables = keras.Layer.load_own_variables

    def _add_direction(self) -> None:
        self.direction = self.add_weight(
            (self.kernel.shape[-1], 1), "normal", trainable=False, autocast=False, name="direction"
        )

    def _normalized_kernel(self, training: bool | None) -> tf.Tensor:
        kernel = at_least_float32(keras.ops.convert_to_tensor(self.kernel))
        matrix = tf.reshape(kernel, (-1, kernel.shape[-1]))
        fixed = tf.stop_gradient(matrix)
        inward = tf.math.l2_normalize(fixed @ self.direction.value)
        outward = tf.math.l2_normalize(tf.matmul(fixed, inward, transpose_a=True))
        if training:
            self.direction.assign(outward)
        return tf.cast(kernel / tf.reduce_sum(inward * (matrix @ outward)), self.compute_dtype)

    def _finish(self, outputs: tf.Tensor) -> tf.Tensor:
        return self.activation(keras.ops.add(outputs, self.bias) if self.use_bias else outputs)


@keras.saving.register_keras_serializable("zoo")
class SpectralConv2D(_Spectral, CenteredConv2D):
    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self._add_direction()

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        return self._finish(self.convolution_op(inputs, self._normalized_kernel(training)))


@keras.saving.register_keras_serializable("zoo")
class SpectralDense(_Spectral, keras.layers.Dense):
    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self._add_direction()

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        return self._finish(inputs @ self._normalized_kernel(training))
