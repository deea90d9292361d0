"""DINOv2's vision transformer (Oquab et al., 2023), and the hub's weights for it."""

from collections.abc import Sequence
from pathlib import Path

import keras
from keras import ops

from zoo.hub.converters.tensors import assign_tensors, read_tensors, renamed
from zoo.hub.converters.vit_names import DINOV2
from zoo.layers.transformer import Patches, Positions, TransformerBlock, layer_norm
from zoo.ops.backend import Tensor
from zoo.ops.image.colors import standardize

PATCH = 14
LEARNT_GRID = 37


class VisionTransformer(keras.Layer):
    """A plain vision transformer. `ViT` explains the arguments."""

    def __init__(
        self,
        width: int,
        depth: int,
        taken: Sequence[int],
        *,
        patch: int = PATCH,
        grid: int = LEARNT_GRID,
        registers: int = 0,
        windows: int = 1,
        global_blocks: Sequence[int] = (),
        gated_mlp: bool = False,
        antialias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(autocast=False, name=name)
        self.width, self.channels, self._taken = width, width * len(taken), frozenset(taken)
        self.patch, self.prefix_length = patch, 1 + registers
        self.windows, self._global_blocks = windows, frozenset(global_blocks)
        self.patches = Patches(width, patch)
        self.positions = Positions(width, grid, registers, antialias)
        self.blocks = [TransformerBlock(width, gated_mlp, name=f"block{n}") for n in range(depth)]
        self.final_norm = layer_norm("final_norm")
        self.patches.build((None, None, None, 3))
        self.final_norm.build((None, None, width))
        self.built = True

    def call(self, images: Tensor) -> dict[str, Tensor]:
        """Encodes RGB `[B, H, W, 3]` in 0..255, whose sides are multiples of `patch` x `windows`.

        It returns "patches", `[B, H / patch, W / patch, C]`, and the class token as "summary",
        `[B, C]`. Each concatenates the outputs of the blocks `taken`, after the final norm.
        """
        batch, height, width, _ = ops.shape(images)
        rows, columns, side = height // self.patch, width // self.patch, self.windows
        tokens, taken = self.embed(images), []
        in_windows = ops.shape(tokens)
        for number, block in enumerate(self.blocks[: max(self._taken) + 1]):
            if number in self._global_blocks:
                together = ops.reshape(tokens, (batch, side**2 * in_windows[1], self.width))
                tokens = ops.reshape(block(together), in_windows)
            else:
                tokens = block(tokens)
            if number in self._taken:
                taken.append(self.final_norm(tokens))
        tokens = ops.concatenate(taken, axis=-1)

        patches = tokens[:, self.prefix_length :]
        if side > 1:
            shape = batch, side, side, rows // side, columns // side, self.channels
            patches = ops.swapaxes(ops.reshape(patches, shape), 2, 3)
        return {
            "patches": ops.reshape(patches, (batch, rows, columns, self.channels)),
            "summary": ops.mean(ops.reshape(tokens[:, 0], (batch, side**2, self.channels)), axis=1),
        }

    def embed(self, images: Tensor) -> Tensor:
        """Embeds `[B, H, W, 3]` as `[B x windows², N, C]`: class token, registers and patches."""
        pixels = standardize(ops.cast(images, self.variable_dtype))
        patches, prefix = self.positions(self.patches(pixels))
        (batch, rows, columns, _), side = ops.shape(patches), self.windows
        if side > 1:
            batch, rows, columns = batch * side**2, rows // side, columns // side
            shape = batch // side**2, side, rows, side, columns, self.width
            patches = ops.swapaxes(ops.reshape(patches, shape), 2, 3)
        patches = ops.reshape(patches, (batch, rows * columns, self.width))
        return ops.concatenate([ops.tile(prefix, (batch, 1, 1)), patches], axis=1)

    def compute_output_spec(self, images: keras.KerasTensor) -> dict[str, keras.KerasTensor]:
        batch, *sides, _ = images.shape
        shapes = {
            "patches": [batch, *(side and side // self.patch for side in sides)],
            "summary": [batch],
        }
        return {
            name: keras.KerasTensor((*shape, self.channels), self.compute_dtype)
            for name, shape in shapes.items()
        }

    def load_pretrained(self, path: Path) -> None:
        """Fills every weight from a safetensors file of the transformers library, or fails."""
        mismatch = (
            f"{path} is not for this size of DINOv2: {{}}. "
            "Use the model.safetensors of the same model, without registers."
        )
        # Only pretraining hides patches.
        assign_tensors(renamed(self, DINOV2), read_tensors(path), mismatch, unused="mask_token")
