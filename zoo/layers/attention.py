"""The parts of a transformer that work on tokens, `[B, N, C]`. They come built."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from zoo.errors import UserError
from zoo.ops.backend import Tensor
from zoo.ops.image.sampling import sample_bilinear
from zoo.ops.precision import at_least_float32, dtype_of


class Linear(keras.layers.Dense):
    """A dense layer on the last axis, as one matrix product, which TensorFlow fuses."""

    def __init__(
        self,
        inputs: int,
        units: int,
        activation: str | Callable[[Tensor], Tensor] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, activation, **kwargs)
        self.build((None, inputs))

    def call(self, tokens: Tensor) -> Tensor:
        """Maps `[..., inputs]` to `[..., units]`."""
        *outer, width = ops.shape(tokens)
        return ops.reshape(super().call(ops.reshape(tokens, (-1, width))), (*outer, self.units))


class LayerNorm(keras.layers.LayerNormalization):
    """Layer normalisation over the last axis, with PyTorch's epsilon."""

    def __init__(self, width: int, epsilon: float = 1e-5) -> None:
        super().__init__(epsilon=epsilon)
        self.build((None, width))


class MLP(keras.Layer):
    """Dense layers from the first of `widths` through the others, with `activation` between.

    `last_initializer` is the initializer of the last kernel.
    """

    def __init__(
        self,
        widths: Sequence[int],
        activation: str | Callable[[Tensor], Tensor] | None = "relu",
        last_initializer: str | keras.Initializer = "glorot_uniform",
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        *hidden, last = itertools.pairwise(widths)
        self.linears = [
            *(Linear(*sizes, activation, name=f"linear{n}") for n, sizes in enumerate(hidden)),
            Linear(*last, kernel_initializer=last_initializer, name=f"linear{len(hidden)}"),
        ]
        self.built = True

    def call(self, tokens: Tensor) -> Tensor:
        """Maps `[..., widths[0]]` to `[..., widths[-1]]`."""
        for linear in self.linears:
            tokens = linear(tokens)
        return tokens


class MultiHeadAttention(keras.Layer):
    """Multi-head attention with one dense layer for each projection.

    Keras' layer of this name keeps a kernel for each head, which published files do not.

    Args:
        inner_width: The width of all heads together. By default `width`.
    """

    def __init__(self, width: int, heads: int, inner_width: int | None = None) -> None:
        super().__init__()
        inner_width = inner_width or width
        if inner_width % heads:
            raise UserError(f"The width, {inner_width}, must be a multiple of the {heads} heads.")
        self.heads = heads
        self.q_proj, self.k_proj, self.v_proj = (Linear(width, inner_width) for _ in range(3))
        self.out_proj = Linear(inner_width, width)
        self.built = True

    def call(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Attends from queries `[..., N, C]` to keys and values `[..., M, C]`: `[..., N, C]`."""
        projected = self.q_proj(queries), self.k_proj(keys), self.v_proj(values)
        return self.out_proj(attend_by_head(*projected, self.heads))


class DeformableAttention(keras.Layer):
    """Each head of a query reads a few `points` of a map, which it chooses (Zhu et al., 2021)."""

    def __init__(self, width: int, heads: int, points: int) -> None:
        super().__init__(autocast=False)  # Boxes need their precision.
        if width % heads:
            raise UserError(f"The width, {width}, must be a multiple of the {heads} heads.")
        self.heads, self.points, self.head_width = heads, points, width // heads
        self.sampling_offsets = Linear(width, heads * points * 2, kernel_initializer="zeros")
        self.attention_weights = Linear(width, heads * points, kernel_initializer="zeros")
        self.value_proj, self.output_proj = Linear(width, width), Linear(width, width)

        # Each head starts by looking its own way, with its last point on the edge of the box.
        angles = np.arange(heads) * 2 * np.pi / heads
        ways = np.stack([np.cos(angles), np.sin(angles)], axis=-1)[:, None]
        offsets = ways / np.abs(ways).max(-1, keepdims=True) * np.arange(1, points + 1)[:, None]
        self.sampling_offsets.bias.assign(offsets.ravel())
        self.built = True

    def call(self, queries: Tensor, memory: Tensor, boxes: Tensor) -> Tensor:
        """Attends from G groups of Q queries, `[B, G, Q, C]`, to a map `[B, h, w, C]`.

        Queries look around their `boxes`, `[B, G, Q, 4]`, which are centres and sides as fractions
        of the map. The result is `[B, G, Q, C]`.
        """
        (batch, groups, count, width), (_, rows, columns, _) = map(ops.shape, (queries, memory))
        heads, points, total = self.heads, self.points, groups * count

        def by_head(tokens: Tensor, *shape: int | Tensor) -> Tensor:
            split = ops.reshape(tokens, (batch, shape[0], heads, *shape[1:]))
            return ops.swapaxes(split, 1, 2)

        offsets = by_head(at_least_float32(self.sampling_offsets(queries)), total, points, 2)
        boxes = ops.reshape(boxes, (batch, 1, total, 1, 4))
        locations = boxes[..., :2] + offsets * boxes[..., 2:] / (2 * points)
        values = by_head(self.value_proj(memory), rows * columns, self.head_width)
        sampled = sample_bilinear(
            ops.reshape(values, (batch * heads, rows, columns, self.head_width)),
            ops.reshape(locations, (batch * heads, total * points, 2)),
        )
        sampled = ops.reshape(sampled, (batch, heads, total, points, self.head_width))
        weights = ops.softmax(by_head(self.attention_weights(queries), total, points))
        mixed = ops.swapaxes(ops.sum(sampled * weights[..., None], axis=3), 1, 2)
        return self.output_proj(ops.reshape(mixed, (batch, groups, count, width)))


def attend_by_head(
    queries: Tensor, keys: Tensor, values: Tensor, heads: int, bias: Tensor | None = None
) -> Tensor:
    """Attends from `[..., N, C]` to `[..., M, C]` in `heads` parts of C, giving `[..., N, C]`.

    Args:
        bias: Is added to the logits, `[..., heads, N, M]`, which it need only broadcast to.
    """
    head_width = queries.shape[-1] // heads

    def by_head(tokens: Tensor) -> Tensor:
        split = ops.reshape(tokens, (*ops.shape(tokens)[:-1], heads, head_width))
        return ops.swapaxes(split, -2, -3)

    attended = attend(by_head(queries * head_width**-0.5), by_head(keys), by_head(values), bias)
    return ops.reshape(ops.swapaxes(attended, -2, -3), ops.shape(queries))


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
    """Attends from scaled `[..., N, D]` to keys `[..., M, D]` and values `[..., M, E]`.

    The result is `[..., N, E]`. `keras.ops.dot_product_attention` needs E to be D, and scales all
    N x M logits in a pass of its own.
    """
    logits = at_least_float32(queries @ ops.swapaxes(keys, -1, -2))
    weights = ops.softmax(logits if bias is None else logits + ops.cast(bias, dtype_of(logits)))
    return ops.cast(weights, dtype_of(values)) @ values
