"""Losses on per-pixel logits.

Each takes masks `[B, H, W]` or `[B, H, W, 1]` of class ids, logits `[B, H, W, classes]`, and
optionally weights per image, `[B]`, or per pixel, `[B, H, W]`.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from zoo.errors import UserError
from zoo.losses.term import LossTerm, TermLoss
from zoo.ops.backend import Tensor
from zoo.ops.indexing import gather, top_k
from zoo.ops.precision import at_least_float32


def balanced_weights(pixels: Sequence[int]) -> list[float]:
    """Returns class weights of 1 / sqrt(pixel count), scaled to 1 for the commonest class.

    Without them a short run never predicts its rarer classes. The full inverse would favour those
    so much that they spill over their borders.
    """
    return [(max(pixels) / count) ** 0.5 if count else 1.0 for count in pixels]


class _PixelLoss(TermLoss):
    from_logits = True

    def __init__(self, ignore_label: int, name: str) -> None:
        super().__init__(name)
        self.ignore_label = ignore_label

    def _flatten(
        self, masks: Tensor, logits: Tensor, sample_weight: Tensor | None
    ) -> tuple[Tensor, ...]:
        """Returns labels, logits, validity (0 or 1) and weights, with P = H x W pixels a row."""
        logits = at_least_float32(logits)
        batch, height, width, classes = ops.shape(logits)
        labels = ops.reshape(ops.cast(masks, "int32"), (batch, height * width))
        is_valid = ops.not_equal(labels, self.ignore_label)
        valid = weights = ops.cast(is_valid, logits.dtype)
        if sample_weight is not None:
            per_row = 1 if len(sample_weight.shape) == 1 else height * width
            weights = valid * ops.reshape(ops.cast(sample_weight, valid.dtype), (batch, per_row))
        logits = ops.reshape(logits, (batch, height * width, classes))
        return ops.where(is_valid, labels, 0), logits, valid, weights

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "ignore_label": self.ignore_label}


@keras.saving.register_keras_serializable("zoo")
class PixelCrossEntropy(_PixelLoss):
    """Softmax cross-entropy, averaged over the labelled pixels of the global batch.

    Args:
        ignore_label: Pixels with this label count for nothing.
        class_weights: One weight per class. The mean is then a weighted one, as in PyTorch.
        hard_fraction: Keeps only this share of each image's labelled pixels, the hardest ones.
    """

    def __init__(
        self,
        ignore_label: int = 255,
        class_weights: Sequence[float] | None = None,
        hard_fraction: float = 1.0,
        name: str = "cross_entropy",
    ) -> None:
        super().__init__(ignore_label, name)
        if not 0 < hard_fraction <= 1:
            raise UserError(f"hard_fraction must be above 0 and at most 1, not {hard_fraction}.")
        self.class_weights = None if class_weights is None else [float(w) for w in class_weights]
        self.hard_fraction = hard_fraction

    def term(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> LossTerm:
        """Sums the loss of masks `[B, H, W]` and logits `[B, H, W, classes]`."""
        labels, logits, counts, weights = self._flatten(y_true, y_pred, sample_weight)
        losses = weights * ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)
        if self.hard_fraction < 1:
            kept = self._hardest(losses, counts)
            losses, counts = losses * kept, counts * kept
        if self.class_weights is not None:
            if len(self.class_weights) != logits.shape[-1]:
                raise UserError(
                    f"There are {len(self.class_weights)} class weights for {logits.shape[-1]} "
                    "classes. Give one for each class."
                )
            by_class = gather(ops.array(self.class_weights, logits.dtype), labels)
            losses, counts = losses * by_class, counts * by_class
        return LossTerm(ops.sum(losses), ops.sum(counts))

    def _hardest(self, losses: Tensor, valid: Tensor) -> Tensor:
        """Marks with 1, in `[B, P]`, the pixels at or above their image's loss threshold."""
        wanted = ops.cast(ops.ceil(self.hard_fraction * ops.sum(valid, axis=1)), "int32")
        pixels = losses.shape[1]  # No image wants more than the share of all, but for rounding.
        max_wanted = math.ceil(self.hard_fraction * pixels) + 1 if pixels else ops.shape(losses)[1]
        ranked = top_k(ops.stop_gradient(losses), max_wanted)[0]
        threshold = gather(ranked, ops.maximum(wanted - 1, 0), batch_dims=1)
        return ops.cast(losses >= threshold[:, None], losses.dtype)

    def get_config(self) -> dict[str, Any]:
        options = {"class_weights": self.class_weights, "hard_fraction": self.hard_fraction}
        return {**super().get_config(), **options}


@keras.saving.register_keras_serializable("zoo")
class Dice(_PixelLoss):
    """One minus the soft Dice score, averaged over each class that each image holds."""

    def __init__(self, ignore_label: int = 255, name: str = "dice") -> None:
        super().__init__(ignore_label, name)

    def term(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> LossTerm:
        """Sums the loss of masks `[B, H, W]` and logits `[B, H, W, classes]`."""
        labels, logits, _, weights = self._flatten(y_true, y_pred, sample_weight)
        truth = ops.one_hot(labels, logits.shape[-1], dtype=logits.dtype) * weights[..., None]
        probabilities = ops.softmax(logits)
        overlap = ops.sum(truth * probabilities, axis=1)
        true_area = ops.sum(truth, axis=1)
        predicted_area = ops.sum(probabilities * weights[..., None], axis=1)
        present = ops.cast(true_area > 0, logits.dtype)
        dice = ops.divide_no_nan(2 * overlap, true_area + predicted_area)
        return LossTerm(ops.sum(present * (1 - dice)), ops.sum(present))
