"""DETR's encoder and decoder: from a feature map to one state for each query."""

import math

import keras
import numpy as np
from keras import ops

from zoo.layers import Dropout
from zoo.layers.attention import MLP, LayerNorm, Linear, MultiHeadAttention
from zoo.ops.backend import Tensor
from zoo.ops.precision import dtype_of

_MLP_RATIO = 8
_TEMPERATURE = 10_000


class DetrTransformer(keras.Layer):
    """DETR's encoder and decoder, with their learnt queries."""

    def __init__(
        self, channels: int, width: int, heads: int, depth: int, queries: int, dropout: float
    ) -> None:
        super().__init__()
        self.width, sizes = width, (width, heads, _MLP_RATIO * width, dropout)
        self.input_projection = Linear(channels, width)
        self.queries = self.add_weight(
            (queries, width), keras.initializers.RandomNormal(stddev=1), name="queries"
        )
        self.encoder = [PostNormLayer(*sizes, name=f"encoder{n}") for n in range(depth)]
        self.decoder = [
            PostNormLayer(*sizes, MultiHeadAttention(width, heads), name=f"decoder{n}")
            for n in range(depth)
        ]
        self.final_norm = LayerNorm(width)
        self.built = True

    def call(self, features: Tensor, training: bool | None = None) -> list[Tensor]:
        """Maps `[B, h, w, channels]` to each decoder layer's states, `[B, Q, width]`."""
        batch, rows, columns, _ = ops.shape(features)
        memory = ops.reshape(self.input_projection(features), (batch, rows * columns, self.width))
        positions = ops.cast(sine_positions(rows, columns, self.width), self.compute_dtype)
        for layer in self.encoder:
            memory = layer(memory, positions, training=training)

        queries, keys = ops.cast(self.queries, self.compute_dtype), memory + positions
        state, states = ops.zeros((batch, *queries.shape), self.compute_dtype), []
        for layer in self.decoder:
            state = layer(state, queries, (keys, memory), training=training)
            states.append(self.final_norm(state))
        return states


class PostNormLayer(keras.Layer):
    """A transformer layer with a norm after each residual sum.

    Positions are added to the queries and keys of each attention, and never to values. With a
    `cross_attention` it is a decoder's layer, and hands its `memory` on to that.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        mlp_width: int,
        dropout: float,
        cross_attention: keras.Layer | None = None,
        *,
        name: str,
    ) -> None:
        super().__init__(autocast=False, name=name)  # The memory may hold boxes.
        self.self_attention = MultiHeadAttention(width, heads)
        self.self_attention_norm = LayerNorm(width)
        if cross_attention is not None:
            self.cross_attention = cross_attention
            self.cross_attention_norm = LayerNorm(width)
        self.mlp = MLP([width, mlp_width, width])
        self.mlp_norm = LayerNorm(width)
        self.dropout = Dropout(dropout)
        self.built = True

    def call(
        self,
        tokens: Tensor,
        positions: Tensor,
        memory: tuple[Tensor, Tensor] | None = None,
        training: bool | None = None,
    ) -> Tensor:
        """Transforms tokens `[..., N, width]`, with `positions` that broadcast to them."""

        def plus(update: Tensor) -> Tensor:
            return tokens + self.dropout(update, training=training)

        placed = tokens + positions
        tokens = self.self_attention_norm(plus(self.self_attention(placed, placed, tokens)))
        if memory is not None:
            seen = self.cross_attention(tokens + positions, *memory)
            tokens = self.cross_attention_norm(plus(seen))
        return self.mlp_norm(plus(self.mlp(tokens)))


def sine_positions(rows: int | Tensor, columns: int | Tensor, width: int) -> Tensor:
    """Returns float32 `[rows x columns, width]` sine embeddings of each cell's y and then x."""
    y, x = (
        sine_embedding(
            ops.cast(ops.arange(length) + 1, "float32") / ops.cast(length, "float32"), width // 2
        )
        for length in (rows, columns)
    )
    both = [ops.tile(y[:, None], (1, columns, 1)), ops.tile(x[None], (rows, 1, 1))]
    return ops.reshape(ops.concatenate(both, axis=-1), (rows * columns, width))


def sine_embedding(fractions: Tensor, count: int) -> Tensor:
    """Embeds `[...]` in 0..1 as `[..., count]` alternating sines and cosines, ever slower."""
    channels, dtype = np.arange(count), dtype_of(fractions)
    frequencies = 2 * math.pi * _TEMPERATURE ** (-(channels // 2) * 2 / count)
    phases = channels % 2 * math.pi / 2
    return ops.sin(fractions[..., None] * ops.array(frequencies, dtype) + ops.array(phases, dtype))
