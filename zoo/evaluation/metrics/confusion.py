"""Intersection over union, from one confusion matrix for a whole split."""

import numpy as np

_PIXELS_AT_ONCE = 2**21


class ConfusionMatrix:
    """Counts pixels in int64: `counts[true class, predicted class]`."""

    def __init__(self, num_classes: int, ignore_label: int) -> None:
        self.counts = np.zeros((num_classes, num_classes), np.int64)
        self._ignore_label = ignore_label

    def update(self, truth: np.ndarray, prediction: np.ndarray) -> float | None:
        """Returns the mean IoU of the classes in this `truth`."""
        size = len(self.counts)
        own, parts = np.zeros_like(self.counts), truth.size // _PIXELS_AT_ONCE + 1
        for true, found in zip(
            *(np.array_split(e, parts) for e in (truth, prediction)), strict=True
        ):
            is_valid = true != self._ignore_label
            cells = true[is_valid].astype(np.int64) * size + found[is_valid]
            own += np.bincount(cells, minlength=size * size).reshape(size, size)
        self.counts += own
        hits, true = np.diag(own), own.sum(1)
        unions = (own.sum(0) + true - hits)[true > 0]
        return float(np.mean(hits[true > 0] / unions)) if unions.size else None

    def iou(self) -> list[float | None]:
        """Per class. None for the ignored class, and for one in neither truth nor prediction."""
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
