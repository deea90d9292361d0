"""A vision transformer's patch embedding and block, as DINOv2 has them."""

from typing import Any

import keras
from keras import ops

from zoo.layers.attention import attend_by_head
from zoo.ops.backend import Tensor
from zoo.ops.cpu.unfolded import pointwise_conv
from zoo.ops.image.resizing import bicubic_weights, filter_weights
from zoo.ops.kernels import use_tuned_kernels

_EPSILON = 1e-6
HEAD_WIDTH = 64


def _initializer() -> keras.Initializer:
    return keras.initializers.TruncatedNormal(stddev=0.02)


def layer_norm(name: str) -> keras.Layer:
    return keras.layers.LayerNormalization(epsilon=_EPSILON, name=name)


class Patches(keras.layers.Conv2D):
    """The patch embedding: projects each square of an image whose sides are multiples of `side`."""

    def __init__(self, width: int, side: int, **kwargs: Any) -> None:
        super().__init__(width, side, side, **kwargs)

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        """Embeds `[B, H, W, C]` by `[P, P, C, F]`, to `[B, H / P, W / P, F]`."""
        if not use_tuned_kernels():
            return super().convolution_op(inputs, kernel)
        # oneDNN has no fast convolution of this size for some CPUs.
        squares = ops.space_to_depth(inputs, self.strides[0])
        return pointwise_conv(squares, ops.reshape(kernel, (-1, self.filters)))


class Positions(keras.Layer):
    """The position embedding, with the class token and any register tokens.

    Args:
        grid: The side of the learnt embeddings, which are interpolated to any other size.
        antialias: Interpolates with Pillow's cubic filter, and not with PyTorch's plain one.
    """

    def __init__(
        self, width: int, grid: int, registers: int = 0, antialias: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.grid, self.antialias = grid, antialias
        self.class_token = self.add_weight((1, 1, width), _initializer(), name="class_token")
        self.table = self.add_weight((1, 1 + grid**2, width), _initializer(), name="table")
        self.registers = None
        if registers:
            self.registers = self.add_weight(
                (1, registers, width), _initializer(), name="registers"
            )
        self.built = True

    def call(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Adds positions to patches `[B, h, w, C]`.

        It also returns the tokens that go before them, `[1, 1 + registers, C]`, class token first.
        """
        _, height, width, channels = ops.shape(patches)
        table = ops.convert_to_tensor(self.table)
        down, across = (ops.cast(self._weights(side), table.dtype) for side in (height, width))
        rows = down @ ops.reshape(table[0, 1:], (self.grid, self.grid * channels))
        patches = patches + across[None] @ ops.reshape(rows, (height, self.grid, channels))
        prefix = ops.add(self.class_token, table[:, :1])
        if self.registers is not None:
            prefix = ops.concatenate([prefix, self.registers], axis=1)
        return patches, prefix

    def _weights(self, side: int | Tensor) -> Tensor:
        if self.antialias:
            return filter_weights(self.grid, side, "bicubic")
        return bicubic_weights(self.grid, side)


class TransformerBlock(keras.Layer):
    """Self-attention and an MLP on `[B, N, C]`, each after a norm and with a learnt scale.

    Args:
        gated_mlp: SwiGLU with as many weights, in place of GELU.
    """

    def __init__(self, width: int, gated_mlp: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gated_mlp = gated_mlp
        hidden = -(-(8 * width // 3) // 8) * 8 if gated_mlp else 4 * width
        self.attention_norm, self.mlp_norm = layer_norm("attention_norm"), layer_norm("mlp_norm")
        self.query, self.key, self.value, self.mix, self.widen, self.narrow = (
            keras.layers.Dense(units, kernel_initializer=_initializer())
            for units in (*[width] * 4, hidden * (1 + gated_mlp), width)
        )
        self.attention_scale = self.add_weight((width,), "ones", name="attention_scale")
        self.mlp_scale = self.add_weight((width,), "ones", name="mlp_scale")
        inputs = self.attention_norm, self.mlp_norm, self.query, self.key, self.value, self.mix
        for layer in *inputs, self.widen:
            layer.build((None, width))
        self.narrow.build((None, hidden))
        self.built = True

    def call(self, tokens: Tensor, can_attend: Tensor | None = None) -> Tensor:
        """Transforms `[B, N, C]`. `can_attend` is a boolean attention mask, `[B, N, N]`."""
        batch, count, width = shape = ops.shape(tokens)
        bias = None if can_attend is None else ops.where(can_attend[:, None], 0.0, -1e9)

        # As a matrix, each dense layer is one fused product.
        rows = ops.reshape(tokens, (batch * count, width))
        normed = self.attention_norm(rows)
        query, key, value = (
            ops.reshape(dense(normed), shape) for dense in (self.query, self.key, self.value)
        )
        attended = attend_by_head(query, key, value, width // HEAD_WIDTH, bias)
        rows = rows + self.mix(ops.reshape(attended, (batch * count, width))) * self.attention_scale
        hidden = self.widen(self.mlp_norm(rows))
        hidden = _swiglu(hidden) if self.gated_mlp else gelu(hidden)
        return ops.reshape(rows + self.narrow(hidden) * self.mlp_scale, shape)


def gelu(values: Tensor) -> Tensor:
    """Applies GELU to any shape, in the form that TensorFlow and the converters fuse."""
    return 0.5 * values * (1 + ops.erf(values * 0.7071067811865476))


def _swiglu(values: Tensor) -> Tensor:
    gates, values = ops.split(values, 2, axis=-1)
    return ops.silu(gates) * values
