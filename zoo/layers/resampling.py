"""The 4x4 convolutions that halve and double a map in GANs, with faster kernels on a CPU."""

import keras
from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.cpu.unfolded import folded_conv, is_worth_unfolding, unfolded_conv
from zoo.ops.cpu.winograd import is_worth_transforming, winograd_conv, winograd_transposed_conv
from zoo.ops.kernels import use_tuned_kernels


@keras.saving.register_keras_serializable("zoo")
class DownConv(keras.layers.Conv2D):
    """Keras' `Conv2D`, with faster CPU kernels for 4x4 windows."""

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        """Convolves `[B, H, W, C]` by `[K, K, C, F]`, to `[B, H / stride, W / stride, F]`."""
        if not (_is_tuned(self) and is_worth_unfolding(inputs, inputs.shape[-1])):
            return super().convolution_op(inputs, kernel)
        is_large = is_worth_transforming(inputs, self.filters, self.strides[0])
        convolve = winograd_conv if is_large else unfolded_conv
        return convolve(inputs, ops.convert_to_tensor(kernel), self.strides[0])


@keras.saving.register_keras_serializable("zoo")
class UpConv(keras.layers.Conv2DTranspose):
    """Keras' `Conv2DTranspose`, with faster CPU kernels for 4x4 windows."""

    def call(self, inputs: Tensor) -> Tensor:
        """Maps `[B, H, W, C]` to `[B, H x stride, W x stride, filters]`."""
        if not (_is_tuned(self) and is_worth_unfolding(inputs, self.filters)):
            return super().call(inputs)
        is_large = is_worth_transforming(inputs, self.filters * self.strides[0] ** 2)
        convolve = winograd_transposed_conv if is_large else folded_conv
        outputs = convolve(inputs, ops.convert_to_tensor(self.kernel), self.strides[0])
        return self.activation(outputs + self.bias if self.use_bias else outputs)


def _is_tuned(layer: DownConv | UpConv) -> bool:
    is_usual = layer.kernel_size == (4, 4) and layer.strides in ((1, 1), (2, 2))
    form = layer.padding, layer.data_format, layer.dilation_rate, getattr(layer, "groups", 1)
    is_plain = form == ("same", "channels_last", (1, 1), 1)
    has_no_extra = getattr(layer, "output_padding", None) is None
    return is_usual and is_plain and has_no_extra and use_tuned_kernels()
