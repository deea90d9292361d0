"""SAM's two-way transformer, and its heads for masks and their quality."""

from typing import Any

import keras
from keras import ops

from zoo.layers.attention import MLP, LayerNorm, MultiHeadAttention
from zoo.layers.transformer import gelu
from zoo.models.sam.image_encoder import EPSILON
from zoo.ops.backend import Tensor

_HEADS, _MASKS, _DEPTH = 8, 4, 2


class MaskDecoder(keras.Layer):
    """Predicts four masks, and the IoU of each, for every prompt."""

    def __init__(self, width: int) -> None:
        super().__init__()
        normal = keras.initializers.RandomNormal
        self.iou_token = self.add_weight((1, width), normal(stddev=1), name="iou_token")
        self.mask_tokens = self.add_weight((_MASKS, width), normal(stddev=1), name="mask_tokens")
        self.blocks = [_TwoWayBlock(width, not n, name=f"block{n}") for n in range(_DEPTH)]
        self.final_attention = MultiHeadAttention(width, _HEADS, width // 2)
        self.final_norm = LayerNorm(width)
        self.upscale_conv1 = _Upscale(width, width // 4)
        self.upscale_conv2 = _Upscale(width // 4, width // 8)
        self.upscale_norm = LayerNorm(width // 4, EPSILON)
        self.mask_heads = [MLP([*[width] * 3, width // 8], name=f"mask{n}") for n in range(_MASKS)]
        self.iou_head = MLP([*[width] * 3, _MASKS])
        self.built = True

    def call(self, embedding: Tensor, positions: Tensor, prompts: Tensor) -> tuple[Tensor, Tensor]:
        """Decodes P prompts of K tokens, `[P, K, C]`, on one image embedding, `[1, S, S, C]`.

        `positions` are `[S², C]`. Returns mask logits, `[P, 4, 4S, 4S]`, and IoUs, `[P, 4]`.
        """
        count, (_, side, _, width) = ops.shape(prompts)[0], embedding.shape
        output_tokens = ops.tile(
            ops.concatenate([self.iou_token, self.mask_tokens])[None], (count, 1, 1)
        )
        tokens = first = ops.concatenate([output_tokens, prompts], axis=1)
        image = ops.tile(ops.reshape(embedding, (1, side**2, width)), (count, 1, 1))
        for block in self.blocks:
            tokens, image = block(tokens, first, image, positions)
        seen = self.final_attention(tokens + first, image + positions, image)
        tokens = self.final_norm(tokens + seen)

        pixels = self.upscale_conv1(ops.reshape(image, (-1, side, side, width)))
        pixels = gelu(self.upscale_conv2(gelu(self.upscale_norm(pixels))))
        kernels = [head(tokens[:, 1 + number]) for number, head in enumerate(self.mask_heads)]
        logits = ops.einsum("pmc,pyxc->pmyx", ops.stack(kernels, axis=1), pixels)
        return logits, self.iou_head(tokens[:, 0])


class _Upscale(keras.layers.Conv2DTranspose):
    def __init__(self, channels: int, filters: int) -> None:
        super().__init__(filters, 2, 2)
        self.build((None, None, None, channels))


class _TwoWayBlock(keras.Layer):
    """The tokens attend to each other and to the image, and then the image to them."""

    def __init__(self, width: int, is_first: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.is_first = is_first
        self.self_attention = MultiHeadAttention(width, _HEADS)
        self.token_to_image = MultiHeadAttention(width, _HEADS, width // 2)
        self.image_to_token = MultiHeadAttention(width, _HEADS, width // 2)
        self.mlp = MLP([width, 8 * width, width])
        self.norm1, self.norm2, self.norm3, self.norm4 = (
            LayerNorm(width, EPSILON) for _ in range(4)
        )
        self.built = True

    def call(
        self, tokens: Tensor, token_positions: Tensor, image: Tensor, image_positions: Tensor
    ) -> tuple[Tensor, Tensor]:
        if self.is_first:  # The tokens still are their own positions.
            tokens = self.norm1(self.self_attention(tokens, tokens, tokens))
        else:
            placed = tokens + token_positions
            tokens = self.norm1(tokens + self.self_attention(placed, placed, tokens))
        placed_image = image + image_positions
        seen = self.token_to_image(tokens + token_positions, placed_image, image)
        tokens = self.norm2(tokens + seen)
        tokens = self.norm3(tokens + self.mlp(tokens))
        seen = self.image_to_token(placed_image, tokens + token_positions, tokens)
        return tokens, self.norm4(image + seen)
