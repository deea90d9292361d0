"""Runs one head over every level of a pyramid, and lines its outputs up with the anchors."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
from keras import ops

from zoo.errors import UserError
from zoo.ops.backend import Tensor
from zoo.ops.detection.anchors import anchor_grid
from zoo.ops.precision import at_least_float32

Maps = dict[int, Tensor]
"""The pyramid's `[B, H, W, filters]` by stride, finest first."""
BOX_WEIGHTS = (1.0, 1.0, 1.0, 1.0)


class AnchorOutputs(NamedTuple):
    """Anchors `[1, A, 4]`, with logits `[B, A, classes]` and box deltas `[B, A, 4]`."""

    anchors: Tensor
    logits: Tensor
    deltas: Tensor


class AnchorGenerator:
    """The anchors of one cell: each of `sizes`, in strides, at each of `ratios`."""

    def __init__(self, sizes: Sequence[float], ratios: Sequence[float]) -> None:
        if not (sizes and ratios and min(*sizes, *ratios) > 0):
            raise UserError(f"Anchor sizes and ratios must be positive, not {sizes} and {ratios}.")
        self.sizes, self.ratios = list(sizes), list(ratios)
        self.count = len(sizes) * len(ratios)

    def on(self, features: Tensor, stride: int) -> Tensor:
        """Returns the anchors, `[H x W x count, 4]`, of a level `[B, H, W, C]`."""
        return anchor_grid(features, stride, [stride * size for size in self.sizes], self.ratios)

    def run(self, head: keras.Model, maps: Maps) -> list[AnchorOutputs]:
        """Runs `head` on each level's `[B, H, W, C]`, and returns outputs in at least float32."""
        levels = []
        for stride, features in maps.items():
            batch, height, width, _ = ops.shape(features)
            rows = batch, height * width * self.count
            logits, deltas = (
                ops.reshape(at_least_float32(output), (*rows, output.shape[-1] // self.count))
                for output in head(features)
            )
            anchors = self.on(features, stride)
            levels.append(AnchorOutputs(ops.cast(anchors, deltas.dtype)[None], logits, deltas))
        return levels


def concatenate_levels(levels: Sequence[AnchorOutputs]) -> AnchorOutputs:
    """Concatenates the levels' outputs along the anchor axis A."""
    return AnchorOutputs(*(ops.concatenate(parts, axis=1) for parts in zip(*levels, strict=True)))
