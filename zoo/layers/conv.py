"""Convolution and pooling whose windows are centred on input pixels, as in PyTorch."""

from typing import Any

import keras
import ml_dtypes
from keras import ops

from zoo.layers.norm import normalize
from zoo.ops.backend import StaticShape, Tensor, tf
from zoo.ops.cpu.atrous import atrous_conv, is_mostly_padding
from zoo.ops.cpu.rematerialization import rematerialized
from zoo.ops.cpu.unfolded import is_worth_unfolding, pointwise_conv
from zoo.ops.cpu.winograd import is_worth_transforming, winograd_conv
from zoo.ops.kernels import use_low_flop_kernels, use_portable_kernels, use_tuned_kernels
from zoo.ops.precision import dtype_of


@keras.saving.register_keras_serializable("zoo")
class CenteredConv2D(keras.layers.Conv2D):
    """A square, odd-sized convolution that pads both sides alike and has faster kernels on a CPU.

    With a stride, Keras' "same" pads one side more, which would shift PyTorch-trained weights.
    """

    def __init__(self, filters: int, kernel_size: int | tuple[int, int], **kwargs: Any) -> None:
        super().__init__(filters, kernel_size, **{"padding": "same", **kwargs})
        is_square = len(set(self.kernel_size)) == len(set(self.dilation_rate)) == 1
        is_plain = (self.padding, self.data_format, self.groups) == ("same", "channels_last", 1)
        if not (is_square and self.kernel_size[0] % 2 and is_plain):
            raise ValueError(
                "CenteredConv2D takes an odd, square kernel, 'same' padding, channels last and "
                "no groups. Use keras.layers.Conv2D for anything else."
            )

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        """Convolves `[B, H, W, C]` by `[K, K, C, F]`, to `[B, H / stride, W / stride, F]`."""
        rate, margin = self.dilation_rate[0], self.kernel_size[0] // 2
        if max(self.strides) > 1 and margin:
            return rematerialized(self._strided, inputs, kernel)
        if use_low_flop_kernels() and max(self.strides) == 1:
            kernel = ops.convert_to_tensor(kernel)
            is_pointwise = not margin and is_worth_unfolding(inputs, min(kernel.shape[2:]))
            if is_pointwise and use_tuned_kernels():
                return pointwise_conv(inputs, ops.squeeze(kernel, (0, 1)))
            if rate > 1 and is_mostly_padding(rate, *inputs.shape[1:3]):
                return atrous_conv(inputs, kernel, rate)
            if margin == 1 and is_worth_transforming(inputs, self.filters):
                if rate == 1:
                    return rematerialized(winograd_conv, inputs, kernel)
                if inputs.shape[1] % rate == inputs.shape[2] % rate == 0:
                    return rematerialized(self._dilated_winograd, inputs, kernel)
        if rate > 1 and use_portable_kernels():  # Keras would fold the map into the batch.
            return tf.nn.conv2d(
                _pad(inputs, rate * margin, 0.0), kernel, 1, "VALID", dilations=rate
            )
        return super().convolution_op(inputs, kernel)

    def _strided(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        return ops.conv(_pad(inputs, kernel.shape[0] // 2, 0.0), kernel, self.strides, "valid")

    def _dilated_winograd(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        blocks = self.dilation_rate, [(0, 0), (0, 0)]
        return tf.batch_to_space(winograd_conv(tf.space_to_batch(inputs, *blocks), kernel), *blocks)


@keras.saving.register_keras_serializable("zoo")
class CenteredDepthwiseConv2D(keras.layers.DepthwiseConv2D):
    """A depthwise convolution without a bias, which pads as `CenteredConv2D` does."""

    def __init__(self, kernel_size: int | tuple[int, int], **kwargs: Any) -> None:
        super().__init__(kernel_size, **{"padding": "same", "use_bias": False, **kwargs})
        is_square = len(set(self.kernel_size)) == len(set(self.strides)) == 1
        form = self.padding, self.data_format, self.dilation_rate, self.depth_multiplier
        is_plain = form == ("same", "channels_last", (1, 1), 1) and not self.use_bias
        if not (is_square and self.kernel_size[0] % 2 and is_plain):
            raise ValueError(
                "CenteredDepthwiseConv2D takes an odd, square kernel and a stride. Use "
                "keras.layers.DepthwiseConv2D for anything else."
            )

    def call(self, inputs: Tensor) -> Tensor:
        """Maps `[B, H, W, C]` to `[B, H / stride, W / stride, C]`."""
        kernel = ops.convert_to_tensor(self.kernel)
        if self.strides == (1, 1):
            return self.activation(ops.depthwise_conv(inputs, kernel, 1, "same"))
        padded = _pad(inputs, self.kernel_size[0] // 2, 0.0)
        return self.activation(ops.depthwise_conv(padded, kernel, self.strides, "valid"))


@keras.saving.register_keras_serializable("zoo")
class CenteredMaxPool(keras.layers.Layer):
    """Halves a map with 3x3 windows, padding both sides alike."""

    def call(self, inputs: Tensor) -> Tensor:
        """Pools `[B, H, W, C]` to `[B, H / 2, W / 2, C]`, rounding up."""
        if use_portable_kernels():  # The lowest float would stretch the range that int8 must cover.
            margins = [(0, 0), (1, 1), (1, 1), (0, 0)]
            return ops.max_pool(ops.pad(inputs, margins, "REFLECT"), 3, strides=2)
        return rematerialized(
            lambda maps: ops.max_pool(_pad(maps, 1, _lowest(maps)), 3, strides=2), inputs
        )

    def compute_output_shape(self, shape: StaticShape) -> StaticShape:
        return (shape[0], *(side and (side + 1) // 2 for side in shape[1:3]), shape[3])


def _lowest(features: Tensor) -> float:
    return float(ml_dtypes.finfo(dtype_of(features)).min)


def _pad(features: Tensor, margin: int, value: float) -> Tensor:
    margins = [(0, 0), (margin, margin), (margin, margin), (0, 0)]
    return ops.pad(features, margins, constant_values=value)


def conv(
    features: keras.KerasTensor,
    filters: int,
    kernel_size: int,
    *,
    name: str,
    stride: int = 1,
    rate: int = 1,
) -> keras.KerasTensor:
    """Adds a bias-free conv, from `[B, H, W, C]` to `[B, H / stride, W / stride, filters]`."""
    return CenteredConv2D(
        filters,
        kernel_size,
        strides=stride,
        dilation_rate=rate if kernel_size > 1 else 1,
        use_bias=False,
        kernel_initializer=keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform"),
        name=name,
    )(features)


def conv_norm(
    features: keras.KerasTensor,
    filters: int,
    kernel_size: int,
    *,
    name: str,
    stride: int = 1,
    rate: int = 1,
    norm: str = "batch",
    activation: str | None = "relu",
    start_at_zero: bool = False,
) -> keras.KerasTensor:
    """Adds `<name>_conv`, `<name>_norm` and an activation to a functional graph.

    Args:
        features: A symbolic `[B, H, W, C]` tensor.
        norm: "batch", "frozen" or "group".
        start_at_zero: Zeroes the norm's scale, so that a residual block starts as the identity.
    """
    features = conv(features, filters, kernel_size, name=f"{name}_conv", stride=stride, rate=rate)
    features = normalize(features, norm, f"{name}_norm", start_at_zero=start_at_zero)
    return _activated(features, activation, name)


def depthwise_norm(
    features: keras.KerasTensor,
    kernel_size: int,
    *,
    name: str,
    stride: int = 1,
    norm: str = "batch",
    activation: str | None = "relu",
) -> keras.KerasTensor:
    """Does what `conv_norm` does, with a depthwise conv: `[B, H, W, C]` keeps its channels."""
    features = CenteredDepthwiseConv2D(kernel_size, strides=stride, name=f"{name}_conv")(features)
    return _activated(normalize(features, norm, f"{name}_norm"), activation, name)


def _activated(features: keras.KerasTensor, activation: str | None, name: str) -> keras.KerasTensor:
    if activation is None:
        return features
    return keras.layers.Activation(activation, name=f"{name}_activation")(features)
