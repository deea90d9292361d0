"""Heads that give each query a mask: an embedding, and a finer map to multiply it with."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from zoo.layers.attention import MLP, LayerNorm, Linear
from zoo.layers.transformer import gelu
from zoo.losses.query_masks import QueryMasks
from zoo.ops.backend import Size, Tensor
from zoo.ops.image.resizing import resize

_EPSILON = 1e-6


class RFDETRMaskHead(keras.Layer):
    """RF-DETR's mask head, which predicts masks for each stage of the decoder.

    The map passes a further block for each layer of the decoder, and none for the proposals.
    """

    def __init__(self, width: int, mlp_width: int, depth: int) -> None:
        super().__init__()
        self.blocks = [_DepthwiseBlock(width, name=f"block{n}") for n in range(depth)]
        self.pixel_projection = Linear(width, width)
        self.norm, self.mlp = LayerNorm(width), MLP([width, mlp_width, width], gelu)
        self.query_projection = Linear(width, width)
        self.bias = self.add_weight((1,), "zeros", name="bias")
        self.built = True

    def call(self, pixels: Tensor, states: Sequence[Tensor], *, size: Size) -> list[QueryMasks]:
        """Maps `[B, h, w, width]` and each stage's states, `[B, Q, width]`, to masks at `size`."""
        first, *later = (self.query_projection(x + self.mlp(self.norm(x))) for x in states)
        pixels = resize(pixels, size)
        masks = [QueryMasks(first, pixels, ops.add(ops.zeros_like(first[..., 0]), self.bias))]
        kernel, bias = map(ops.convert_to_tensor, self.pixel_projection.weights)
        for block, embeddings in zip(self.blocks, later, strict=True):
            pixels = block(pixels)
            # The pixels' projection is moved over to the queries, which are far fewer.
            biases = ops.add(ops.sum(embeddings * bias, axis=-1), self.bias)
            masks.append(QueryMasks(embeddings @ ops.transpose(kernel), pixels, biases))
        return masks


class EoMTMaskHead(keras.Layer):
    """EoMT's mask head. Each of the `upscale_blocks` doubles the sides of the patch grid."""

    def __init__(self, width: int, upscale_blocks: int) -> None:
        super().__init__()
        # Small, or the first logits would be in the tens.
        start = keras.initializers.VarianceScaling(1 / width, "fan_avg", "uniform")
        self.mlp = MLP([width] * 4, gelu, start)
        self.blocks = [_UpscaleBlock(width, name=f"block{n}") for n in range(upscale_blocks)]
        self.built = True

    def call(self, queries: Tensor, pixels: Tensor) -> QueryMasks:
        """Maps queries `[B, Q, width]` and patches `[B, h, w, width]` to the queries' masks."""
        for block in self.blocks:
            pixels = block(pixels)
        return QueryMasks(self.mlp(queries), pixels)


class _DepthwiseBlock(keras.Layer):
    def __init__(self, width: int, name: str) -> None:
        super().__init__(name=name)
        self.depthwise = _depthwise(width, use_bias=True)
        self.norm, self.pointwise = LayerNorm(width, _EPSILON), Linear(width, width, gelu)
        self.built = True

    def call(self, pixels: Tensor) -> Tensor:
        return pixels + self.pointwise(self.norm(self.depthwise(pixels)))


class _UpscaleBlock(keras.Layer):
    """Doubles a map's sides. It starts near a bilinear resize, to keep pretrained features."""

    def __init__(self, width: int, name: str) -> None:
        super().__init__(name=name)
        self.unfold = _Unfold(width, 2, 2, name="unfold")
        self.unfold.build((None, None, None, width))
        self.depthwise, self.norm = _depthwise(width, use_bias=False), LayerNorm(width, _EPSILON)
        self.unfold.kernel.assign(np.tile(np.eye(width), (2, 2, 1, 1)))
        smoothing = np.outer([1, 2, 1], [1, 2, 1])[..., None, None] / 16
        self.depthwise.kernel.assign(np.tile(smoothing, (1, 1, width, 1)))
        self.built = True

    def call(self, pixels: Tensor) -> Tensor:
        return self.norm(self.depthwise(ops.depth_to_space(gelu(self.unfold(pixels)), 2)))


class _Unfold(keras.layers.Conv2DTranspose):
    """A 2x2 transposed conv as one matrix product, which `depth_to_space` must follow."""

    def call(self, pixels: Tensor) -> Tensor:
        *outer, width = ops.shape(pixels)
        kernel = ops.transpose(ops.reshape(self.kernel, (-1, width)))
        rows = ops.reshape(pixels, (-1, width)) @ kernel + ops.tile(self.bias, [4])
        return ops.reshape(rows, (*outer, 4 * self.filters))


def _depthwise(width: int, use_bias: bool) -> keras.Layer:
    layer = keras.layers.DepthwiseConv2D(3, padding="same", use_bias=use_bias)
    layer.build((None, None, None, width))
    return layer
