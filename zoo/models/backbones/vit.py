"""A plain vision transformer as a backbone, for the models that need no pyramid."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo.errors import UserError
from zoo.hub.catalogue import PRETRAINED, Pretrained
from zoo.hub.converters.architectures import CONVERTERS, assign_checkpoint
from zoo.hub.download import HubFile
from zoo.layers.transformer import HEAD_WIDTH
from zoo.models.backbones.backbone import Backbone, image_input
from zoo.models.backbones.dinov2 import DINOv2, DINOv2Base, DINOv2Large, DINOv2Small
from zoo.models.backbones.vision_transformer import LEARNT_GRID, PATCH, VisionTransformer
from zoo.models.backbones.weight_files import locate_weights
from zoo.models.registry import register

_DINOV2 = {variant.width: variant for variant in (DINOv2Small, DINOv2Base, DINOv2Large)}
_NECK = {"filters": 256, "dropout": 0.3}
_SHAPING = ("width", "depth", "patch", "grid", "registers", "gated_mlp")


@register
class ViT(Backbone):
    """DINOv2's transformer without a neck, by default the small one. Its one level is P4.

    That level's stride is `patch`. `RFDETR` and `EoMT` make one of any DINOv2 that they are given.

    >>> backbone = models.ViT(width=64, depth=2)
    >>> tuple(backbone(np.zeros((1, 28, 42, 3), "float32")).shape)
    (1, 2, 3, 64)

    Args:
        weights: None, "imagenet" for the DINOv2 of that `width`, the name of a pretrained model
            with the same sizes, or the path of a DINOv2's safetensors file.
        width: A multiple of 64, which is the width of an attention head.
        grid: The side, in patches, of the table of positions. It is resized to each image.
        antialias: Resizes that table as RF-DETR does, and not as DINOv2 does.
        registers: The number of register tokens, which have no position.
        taken: The blocks, from 0, whose outputs P4 joins. By default the last.
        windows: Blocks attend within a grid of so many windows a side, but for `global_blocks`.
        gated_mlp: SwiGLU in place of GELU, as in the giant DINOv2.
        input_shape: The size you will train at, which a task model takes as its `image_size`.
    """

    can_widen = False
    pretrained_norm = "batch"  # It has none with statistics, and so none to freeze.

    def __init__(
        self,
        *,
        weights: str | os.PathLike[str] | None = None,
        width: int = 384,
        depth: int = 12,
        patch: int = PATCH,
        grid: int = LEARNT_GRID,
        antialias: bool = False,
        registers: int = 0,
        taken: Sequence[int] | None = None,
        windows: int = 1,
        global_blocks: Sequence[int] = (),
        gated_mlp: bool = False,
        input_shape: Sequence[int | None] = (None, None, 3),
        name: str | None = None,
        trainable: bool = True,
    ) -> None:
        if width % HEAD_WIDTH or min(width, depth, patch, grid, windows, registers + 1) < 1:
            raise UserError(f"ViT's sizes must be positive, and width a multiple of {HEAD_WIDTH}.")
        taken = sorted(set(taken or [depth - 1]))
        if not {*taken, *global_blocks} <= set(range(depth)):
            raise UserError(f"taken and global_blocks must be from 0 to {depth - 1}.")
        same = _DINOV2.get(width)
        published = HubFile(str(same.repository), same.revision) if same else None
        path = locate_weights(weights, published, "ViT") if weights else None

        sizes: dict[str, Any] = {"width": width, "depth": depth, "taken": taken, "patch": patch}
        sizes |= {"grid": grid, "antialias": antialias, "registers": registers}
        sizes |= {"windows": windows, "global_blocks": list(global_blocks), "gated_mlp": gated_mlp}
        images, encoder = image_input(input_shape), VisionTransformer(**sizes, name="encoder")
        super().__init__(
            images,
            {"P4": encoder(images)["patches"]},
            sizes | {"input_shape": tuple(input_shape)},
            name=name or "vit",
            trainable=trainable,
        )
        self.strides = {"P4": patch}
        if path and (record := PRETRAINED.get(str(weights))):
            self._load_from_model(record, path)
        else:
            self._load_weights_file(path, encoder.load_pretrained)

    @property
    def encoder(self) -> VisionTransformer:
        """The transformer itself."""
        return self.get_layer("encoder")

    @property
    def size_divisor(self) -> int:
        """The side of a patch, times the windows on a side."""
        return self.encoder.patch * self.encoder.windows

    def _load_from_model(self, record: Pretrained, path: Path) -> None:
        """Loads the backbone's part of a whole model's checkpoint."""
        names = CONVERTERS[record.model].backbone
        assert names
        # A block too few would go unnoticed among the tensors of the model's other parts.
        for key, size in record.sizes().backbone.items():
            if key in _SHAPING and self.get_config()[key] != size:
                raise UserError(
                    f"The ViT of {record.name} has {key}={size}. Give this one the same."
                )
        assign_checkpoint(names(self, record.prefix), self, record, path, unused="")
        self.is_pretrained = True


def without_neck(dinov2: DINOv2, taken: Sequence[int] | None = None) -> ViT:
    """Returns a `ViT` with a copy of a DINOv2's transformer, which sees images unscaled."""
    config = dinov2.get_config()
    if changed := [key for key, usual in _NECK.items() if config[key] != usual]:
        message = f"This model has no use for DINOv2's neck, nor for its {' and '.join(changed)}."
        warnings.warn(message, stacklevel=2)
    shape = config["input_shape"]
    vit = ViT(width=dinov2.width, depth=dinov2.depth, taken=taken, input_shape=shape)
    for copy, original in zip(vit.encoder.weights, dinov2.encoder.weights, strict=True):
        copy.assign(original)
        copy.trainable = original.trainable
    vit.is_pretrained = dinov2.is_pretrained
    return vit
