"""SigLIP 2 (Tschannen et al., 2025): an image tower and a text tower, whose embeddings match."""

from typing import Any

import keras
from keras import ops

from zoo.layers.attention import MLP, LayerNorm, Linear, MultiHeadAttention
from zoo.layers.transformer import Patches
from zoo.models.backbones.backbone import Backbone, image_input
from zoo.ops.backend import Tensor

_EPSILON = 1e-6


class _Block(keras.Layer):
    """Self-attention and an MLP on `[B, N, C]`, each after a norm."""

    def __init__(self, width: int, heads: int, mlp_width: int, name: str) -> None:
        super().__init__(name=name)
        self.layer_norm1, self.layer_norm2 = (LayerNorm(width, _EPSILON) for _ in range(2))
        self.self_attn = MultiHeadAttention(width, heads)
        self.mlp = MLP([width, mlp_width, width], _tanh_gelu)
        self.built = True

    def call(self, tokens: Tensor) -> Tensor:
        normed = self.layer_norm1(tokens)
        tokens += self.self_attn(normed, normed, normed)
        return tokens + self.mlp(self.layer_norm2(tokens))


class _Transformer(keras.Layer):
    """Adds positions to `length` tokens, `[B, N, C]`, and runs the blocks and a final norm."""

    def __init__(self, length: int, width: int, depth: int, heads: int, mlp_width: int) -> None:
        super().__init__(name="transformer")
        self.positions = self.add_weight((length, width), "random_normal", name="positions")
        self.blocks = [_Block(width, heads, mlp_width, f"block{n}") for n in range(depth)]
        self.final_norm = LayerNorm(width, _EPSILON)
        self.built = True

    def call(self, tokens: Tensor) -> Tensor:
        tokens += self.positions
        for block in self.blocks:
            tokens = block(tokens)
        return self.final_norm(tokens)


class _ImageEncoder(keras.Layer):
    """Maps RGB `[B, side, side, 3]` in 0..255 to an embedding of length 1, `[B, 1, 1, C]`."""

    def __init__(self, side: int, patch: int, **sizes: int) -> None:
        super().__init__(name="encoder")
        self.length, self.width = (side // patch) ** 2, sizes["width"]
        self.patches = Patches(self.width, patch, name="patches")
        self.patches.build((None, None, None, 3))
        self.transformer = _Transformer(self.length, **sizes)
        self.probe = self.add_weight((1, 1, self.width), "random_normal", name="probe")
        self.attention = MultiHeadAttention(self.width, sizes["heads"])
        self.layernorm = LayerNorm(self.width, _EPSILON)
        self.mlp = MLP([self.width, sizes["mlp_width"], self.width], _tanh_gelu)
        self.built = True

    def call(self, images: Tensor) -> Tensor:
        patches = self.patches(images / 127.5 - 1)
        tokens = self.transformer(ops.reshape(patches, (-1, self.length, self.width)))
        probe = ops.zeros_like(tokens[:, :1]) + self.probe
        pooled = self.attention(probe, tokens, tokens)
        return ops.normalize(pooled + self.mlp(self.layernorm(pooled)))[:, None]

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape[0], 1, 1, self.width


@keras.saving.register_keras_serializable("zoo")
class ImageTower(Backbone):
    """The image tower, for a `Classifier`. Its one level is the embedding, `[B, 1, 1, C]`."""

    has_fixed_size = True

    def __init__(self, *, name: str = "image_tower", trainable: bool = True, **sizes: Any) -> None:
        images = image_input((sizes["side"], sizes["side"], 3))
        levels = {"P5": _ImageEncoder(**sizes)(images)}
        super().__init__(images, levels, sizes, name=name, trainable=trainable)


class TextTower(keras.Layer):
    """Maps embedded tokens, `[B, length, C]`, to an embedding of length 1, `[B, outputs]`.

    The table of tokens is half of the checkpoint, so the caller looks up only the rows it needs.
    """

    def __init__(self, length: int, outputs: int, **sizes: int) -> None:
        super().__init__(dtype="float32")
        self.transformer = _Transformer(length, **sizes)
        self.head = Linear(sizes["width"], outputs)
        self.built = True

    def call(self, tokens: Tensor) -> Tensor:
        return ops.normalize(self.head(self.transformer(tokens)[:, -1]))


def _tanh_gelu(values: Tensor) -> Tensor:
    inner = 0.7978845608028654 * (values + 0.044715 * values * values * values)
    return 0.5 * values * (1 + ops.tanh(inner))
