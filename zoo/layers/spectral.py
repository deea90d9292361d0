"""Layers whose kernel is divided by its largest singular value (Miyato et al., 2018).

Keras' `SpectralNormalization` overwrites the kernel instead, so no gradient passes through that.
"""

import keras
from keras import ops

from zoo.layers.conv import CenteredConv2D
from zoo.ops.backend import StaticShape, Tensor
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

    def _normalized_kernel(self, training: bool | None) -> Tensor:
        kernel = at_least_float32(ops.convert_to_tensor(self.kernel))
        matrix = ops.reshape(kernel, (-1, kernel.shape[-1]))
        fixed = ops.stop_gradient(matrix)
        inward = _unit_length(fixed @ self.direction.value)
        outward = _unit_length(ops.transpose(ops.transpose(inward) @ fixed))
        if training:
            self.direction.assign(outward)
        return ops.cast(kernel / ops.sum(inward * (matrix @ outward)), self.compute_dtype)

    def _finish(self, outputs: Tensor) -> Tensor:
        return self.activation(ops.add(outputs, self.bias) if self.use_bias else outputs)


@keras.saving.register_keras_serializable("zoo")
class SpectralConv2D(_Spectral, CenteredConv2D):
    """`CenteredConv2D` with spectral normalisation of its kernel."""

    def build(self, input_shape: StaticShape) -> None:
        super().build(input_shape)
        self._add_direction()

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        """Maps `[B, H, W, C]` to `[B, H / stride, W / stride, filters]`."""
        return self._finish(self.convolution_op(inputs, self._normalized_kernel(training)))


@keras.saving.register_keras_serializable("zoo")
class SpectralDense(_Spectral, keras.layers.Dense):
    """Keras' `Dense` with spectral normalisation of its kernel."""

    def build(self, input_shape: StaticShape) -> None:
        super().build(input_shape)
        self._add_direction()

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        """Maps `[..., C]` to `[..., units]`."""
        return self._finish(inputs @ self._normalized_kernel(training))


def _unit_length(vector: Tensor) -> Tensor:
    return vector * ops.rsqrt(ops.maximum(ops.sum(ops.square(vector)), 1e-12))
