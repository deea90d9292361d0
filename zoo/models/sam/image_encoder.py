"""SAM's vision transformer, with windowed attention and relative positions (Li et al., 2022)."""

from collections.abc import Collection
from typing import Any

import keras
import numpy as np
from keras import ops

from zoo.layers import CenteredConv2D
from zoo.layers.attention import MLP, LayerNorm, Linear, attend
from zoo.layers.transformer import Patches, gelu
from zoo.ops.backend import Tensor, Tensors
from zoo.ops.indexing import gather
from zoo.ops.loops import map_batch

PATCH = 16
EPSILON = 1e-6


class ImageEncoder(keras.Layer):
    """SAM's image encoder: a vision transformer and a small neck.

    Args:
        global_blocks: The blocks that attend to the whole image, and not within a `window`.
    """

    def __init__(
        self,
        grid: int,
        width: int,
        heads: int,
        depth: int,
        window: int,
        global_blocks: Collection[int],
        filters: int,
    ) -> None:
        super().__init__()
        self.patches = Patches(width, PATCH)
        self.patches.build((None, None, None, 3))
        self.positions = self.add_weight((1, grid, grid, width), "zeros", name="positions")
        self.blocks = [
            _Block(width, heads, grid if number in global_blocks else window, name=f"block{number}")
            for number in range(depth)
        ]
        self.neck_conv1 = Linear(width, filters, use_bias=False)
        self.neck_conv2 = CenteredConv2D(filters, 3, use_bias=False)
        self.neck_conv2.build((None, None, None, filters))
        self.neck_norm1, self.neck_norm2 = LayerNorm(filters, EPSILON), LayerNorm(filters, EPSILON)
        self.built = True

    def call(self, images: Tensor) -> Tensor:
        """Maps standardised `[B, 16 x grid, 16 x grid, 3]` to `[B, grid, grid, filters]`."""
        features = self.patches(images) + self.positions
        for block in self.blocks:
            features = block(features)
        return self.neck_norm2(self.neck_conv2(self.neck_norm1(self.neck_conv1(features))))


class _Block(keras.Layer):
    def __init__(self, width: int, heads: int, window: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.norm1, self.norm2 = LayerNorm(width, EPSILON), LayerNorm(width, EPSILON)
        self.attention = _WindowAttention(width, heads, window)
        self.mlp = MLP([width, 4 * width, width], gelu)
        self.built = True

    def call(self, features: Tensor) -> Tensor:
        features = features + self.attention(self.norm1(features))
        return features + self.mlp(self.norm2(features))


class _WindowAttention(keras.Layer):
    """Self-attention within squares of a map, `[B, S, S, C]`."""

    def __init__(self, width: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads, self.head_width, self.window = heads, width // heads, window
        self.qkv, self.proj = Linear(width, 3 * width), Linear(width, width)
        offsets = 2 * window - 1, self.head_width
        self.rel_pos_h = self.add_weight(offsets, "zeros", name="rel_pos_h")
        self.rel_pos_w = self.add_weight(offsets, "zeros", name="rel_pos_w")
        self.built = True

    def call(self, features: Tensor) -> Tensor:
        side, window = features.shape[1], self.window
        count, margin = -(-side // window), -side % window
        qkv = self.qkv(features)
        if margin:  # The weights learnt to attend to padding, whose projection is the bias.
            bias = ops.convert_to_tensor(self.qkv.bias)
            qkv = ops.pad(qkv - bias, [(0, 0), (0, margin), (0, margin), (0, 0)]) + bias
        qkv = ops.reshape(qkv, (-1, window, count, window, 3 * self.heads, self.head_width))
        qkv = ops.reshape(
            ops.transpose(qkv, (4, 0, 2, 1, 3, 5)),
            (3, self.heads, -1, window, window, self.head_width),
        )
        # One head at a time: the logits of a whole image take 67 MB for each.
        by_head = dict(zip("qkv", ops.unstack(qkv, 3), strict=True))
        attended = map_batch(self._one_head, by_head, {"out": self.compute_dtype})["out"]
        attended = ops.reshape(attended, (self.heads, -1, count, window, window, self.head_width))
        shape = -1, side + margin, side + margin, features.shape[-1]
        attended = ops.reshape(ops.transpose(attended, (1, 3, 2, 4, 0, 5)), shape)
        return self.proj(attended[:, :side, :side])

    def _one_head(self, head: Tensors) -> Tensors:
        """Attends with one head. Queries also hold row and column biases, and keys their position.

        One product then gives the logits with their relative terms, in no further pass.
        """
        queries, window = head["q"], self.window
        offsets = ops.array(np.subtract.outer(range(window), range(window)) + window - 1, "int32")
        rows, columns = (
            gather(ops.convert_to_tensor(table), offsets)
            for table in (self.rel_pos_h, self.rel_pos_w)
        )
        relative_biases = [
            ops.einsum("byxc,ykc->byxk", queries, rows),
            ops.einsum("byxc,xkc->byxk", queries, columns),
        ]
        one_hot = np.concatenate(list(np.eye(window)[np.indices((window, window))]), axis=-1)
        positions = ops.tile(
            ops.array(one_hot[None], self.compute_dtype), (ops.shape(queries)[0], 1, 1, 1)
        )
        joined = (
            [queries * self.head_width**-0.5, *relative_biases],
            [head["k"], positions],
            [head["v"]],
        )
        tokens = (ops.concatenate(parts, axis=-1) for parts in joined)
        return {"out": attend(*(ops.reshape(t, (-1, window**2, t.shape[-1])) for t in tokens))}
