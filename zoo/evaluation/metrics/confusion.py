"""A sparse confusion matrix for a whole split, and the intersection over union that it gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

_PIXELS_AT_ONCE = 2**21
_MAX_DENSE_CLASSES = 1024

Cells = Sequence[Sequence[int]] | np.ndarray
"""Rows of a true class, a predicted class and a count. Rows of the same two classes add up."""


class ConfusionMatrix:
    """Counts pixels, images or objects in int64: `counts[true class, predicted class]`.

    Only the cells that are not 0 take memory. All the cells of 10,000 classes would take 800 MB.
    """

    def __init__(self, num_classes: int, ignore_label: int | None = None) -> None:
        self.counts = sparse.csr_array((num_classes, num_classes), dtype=np.int64)
        self._ignore_label = ignore_label

    def add(self, cells: Cells) -> None:
        true, predicted, counts = np.array(cells, np.int64).reshape(-1, 3).T
        self.counts += sparse.csr_array((counts, (true, predicted)), self.counts.shape)

    def cells(self) -> list[list[int]]:
        """Returns the cells that are not 0, as `add` takes them and JSON can carry them."""
        listed = self.counts.tocoo()
        return np.column_stack([listed.row, listed.col, listed.data]).tolist()

    def update(self, truth: np.ndarray, prediction: np.ndarray) -> float | None:
        """Adds two `[H, W]` label maps, and returns the mean IoU of the classes in `truth`."""
        image = ConfusionMatrix(self.counts.shape[0])
        truth, prediction = truth.ravel(), prediction.ravel()
        for first in range(0, len(truth), _PIXELS_AT_ONCE):
            part = slice(first, first + _PIXELS_AT_ONCE)
            runs = _runs(truth[part], prediction[part])
            image.add(runs[runs[:, 0] != self._ignore_label])
        self.counts += image.counts
        hits, true, predicted = image.totals()
        unions = (true + predicted - hits)[true > 0]
        return float(np.mean(hits[true > 0] / unions)) if unions.size else None

    def totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each class's hits, its true count and its predicted count, each `[classes]`."""
        return self.counts.diagonal(), self.counts.sum(axis=1), self.counts.sum(axis=0)

    def iou(self) -> list[float | None]:
        """Returns each class's IoU: None if it is ignored, or in neither truth nor prediction."""
        hits, true, predicted = self.totals()
        return [
            float(hit / union) if union and label != self._ignore_label else None
            for label, (hit, union) in enumerate(zip(hits, true + predicted - hits, strict=True))
        ]

    def accuracy(self) -> float:
        return float(self.counts.trace() / max(self.counts.sum(), 1))

    def never_predicted(self) -> list[int]:
        _, true, predicted = self.totals()
        return np.flatnonzero((true > 0) & (predicted == 0)).tolist()

    def details(self) -> dict[str, Any]:
        """Returns the "confusion" matrix for the report, or if it is large, "confusion_cells"."""
        if self.counts.shape[0] > _MAX_DENSE_CLASSES:
            return {"confusion_cells": self.cells()}
        return {"confusion": self.counts.toarray().tolist()}


def _runs(truth: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    """Returns `Cells` for the runs in which neither `[N]` changes: far fewer than the pixels."""
    changes = (truth[1:] != truth[:-1]) | (prediction[1:] != prediction[:-1])
    starts = np.flatnonzero(np.append(True, changes))
    return np.column_stack([truth[starts], prediction[starts], np.diff(starts, append=len(truth))])
