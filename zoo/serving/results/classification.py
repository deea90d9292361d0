"""The result of a classifier."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from zoo.errors import UserError, first_few
from zoo.reporting.drawing.labels import draw_list
from zoo.serving.results.base import NO_THRESHOLD, Result


class ClassificationResult(Result):
    """Holds "probabilities", `[classes]`, and the likeliest "classes" and "scores", `[K]`."""

    def _above(self, threshold: float) -> Self:
        if "present" not in self:
            raise UserError(NO_THRESHOLD)
        return self._with({"present": self["probabilities"] > threshold})

    def _labels(self) -> Sequence[int]:
        if "present" not in self:
            return super()._labels()
        present = np.flatnonzero(self["present"]).tolist()
        return sorted(present, key=lambda label: -self["probabilities"][label])

    def _lines(self) -> list[str]:
        return [f"{self.class_names[n]} {self['probabilities'][n]:.2f}" for n in self._labels()]

    def _drawn(self) -> np.ndarray:
        draw_list(pixels := self.image.copy(), self._lines())
        return pixels

    def summary(self) -> str:
        return first_few(self._lines()) or "nothing found"
