"""Panoptic-DeepLab's branches and heads, on symbolic `[B, h, w, C]` maps."""

import dataclasses
from collections.abc import Mapping, Sequence

import keras

from zoo.layers.resizing import DoubleSize
from zoo.models.heads import aspp, decoders

# Offsets are tens of pixels long. In larger units, a short run reaches them from near zero.
_PIXELS_PER_UNIT = 16.0
# Depth starts at an eighth of its range: a relative error punishes too far much more than too near.
_NEAR_LOGIT = -2.0


@dataclasses.dataclass(frozen=True)
class DecoderBuilder:
    """Builds the branches and heads. At 256 `filters`, the widths are the paper's."""

    filters: int
    atrous_rates: Sequence[int]
    dropout: float
    norm: str

    def branch(
        self, levels: Mapping[str, keras.KerasTensor], name: str, *, narrow: bool = False
    ) -> keras.KerasTensor:
        """Adds ASPP on P5, joined with P3 and then P2, giving `[B, H / 4, W / 4, C]`."""
        width = self.filters // (1 + narrow)
        features = aspp.aspp(
            levels["P5"],
            self.filters,
            self.atrous_rates,
            dropout=self.dropout,
            norm=self.norm,
            name=f"{name}_aspp",
        )
        for level, share in ("P3", 4), ("P2", 8):
            stage, detail = f"{name}_{level}", max(width // share, 8)
            features = decoders.join(features, levels[level], detail, norm=self.norm, name=stage)
            features = decoders.separable(features, width, 5, norm=self.norm, name=stage)
        return features

    def head(
        self,
        features: keras.KerasTensor,
        outputs: int,
        name: str,
        width: int | None = None,
        bias: float = 0.0,
    ) -> keras.KerasTensor:
        """Maps `[B, h, w, C]` to `[B, h, w, outputs]`, by a separable conv and the conv `name`."""
        width = width or min(self.filters // 2, 32)
        features = decoders.separable(features, width, 5, norm=self.norm, name=f"{name}_hidden")
        start = keras.initializers.TruncatedNormal(stddev=0.01)
        offset = keras.initializers.Constant(bias)
        last = keras.layers.Conv2D(
            outputs, 1, kernel_initializer=start, bias_initializer=offset, name=name
        )
        return last(features)

    def offset_head(self, features: keras.KerasTensor, name: str) -> keras.KerasTensor:
        """Maps `[B, h, w, C]` to offsets `[B, h, w, 2]`, as (dy, dx) in the image's pixels."""
        units = self.head(features, 2, name)
        return keras.layers.Rescaling(_PIXELS_PER_UNIT, name=f"{name}_pixels")(units)

    def depth_head(self, features: keras.KerasTensor) -> keras.KerasTensor:
        """Maps `[B, h, w, C]` to depth logits `[B, 2h, 2w, 1]`."""
        features = DoubleSize(name="depth_upsample")(features)
        return self.head(features, 1, "depth", min(self.filters // 2, 64), _NEAR_LOGIT)
