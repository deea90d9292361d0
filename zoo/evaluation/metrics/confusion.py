"""Intersection over union, from one confusion matrix for a whole split."""

import numpy as np

_PIXELS_AT_ONCE = 2**21


class ConfusionMatrix:
    """Counts pixels in int64: `counts[true class, predicted class]`."""

    def __init__(self, num_classes: int, ignore_label: int) -> None:
        self.counts = np.zeros((num_classes, num_classes), np.int64)
        self._ignore_label = ignore_label

    def update(self, truth: np.ndarray, prediction: np.ndarray) -> float | None:
        """Adds two `[H, W]` label maps, and returns the mean IoU of the classes in `truth`."""
        size = len(self.counts)
        image_counts, parts = np.zeros_like(self.counts), truth.size // _PIXELS_AT_ONCE + 1
        for true, predicted in zip(
            *(np.array_split(e, parts) for e in (truth, prediction)), strict=True
        ):
            is_valid = true != self._ignore_label
            cells = true[is_valid].astype(np.int64) * size + predicted[is_valid]
            image_counts += np.bincount(cells, minlength=size * size).reshape(size, size)
        self.counts += image_counts
        hits, true = np.diag(image_counts), image_counts.sum(1)
        unions = (image_counts.sum(0) + true - hits)[true > 0]
        return float(np.mean(hits[true > 0] / unions)) if unions.size else None

    def iou(self) -> list[float | None]:
        """Returns each class's IoU: None if it is ignored, or in neither truth nor prediction."""
        hits = np.diag(self.counts)
        unions = self.counts.sum(0) + self.counts.sum(1) - hits
        return [
            float(hit / union) if union and label != self._ignore_label else None
            for label, (hit, union) in enumerate(zip(hits, unions, strict=True))
        ]

    def accuracy(self) -> float:
        return float(np.trace(self.counts) / max(self.counts.sum(), 1))

    def never_predicted(self) -> list[int]:
        return np.flatnonzero(self.counts.any(1) & ~self.counts.any(0)).tolist()
