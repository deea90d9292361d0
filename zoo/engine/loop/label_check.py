"""Lets a model look at the first batches of `fit`, for labels that it would silently misread."""

import dataclasses
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from zoo.errors import UserError
from zoo.ops import accelerators

CHECKED_BATCHES = 50


class LabelCheck(Protocol):
    def update(self, batch: Any) -> bool:
        """Sees one replica's batch on the host. Returns whether it needs to see more."""

    def problem(self) -> str | None:
        """What to warn of."""


def class_range_check(classes_of: Callable[[Any], Any], count: int) -> LabelCheck | None:
    """On an accelerator it stands in for the step's own assertion, which XLA drops."""
    return None if accelerators.first() is None else _ClassRangeCheck(classes_of, count)


@dataclasses.dataclass(frozen=True)
class _ClassRangeCheck:
    classes_of: Callable[[Any], Any]
    count: int

    def update(self, batch: Any) -> bool:
        if (highest := np.max(self.classes_of(batch), initial=0)) >= self.count:
            raise UserError(
                f"Classes count from 0 and must be below {self.count}, but one is {highest}."
            )
        return True

    def problem(self) -> None:
        return None
