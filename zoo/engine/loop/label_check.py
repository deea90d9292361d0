"""Lets a model look at the first batches of `fit`, for labels that it would silently misread."""

import dataclasses
from collections.abc import Callable
from typing import Protocol

import numpy as np

from zoo.engine.phase import Batch
from zoo.errors import UserError
from zoo.ops import accelerators
from zoo.ops.backend import Tensor

CHECKED_BATCHES = 50


class LabelCheck(Protocol):
    """Inspects the labels of the first batches of `fit`."""

    def update(self, batch: Batch) -> bool:
        """Sees one replica's batch on the host. Returns whether it needs to see more."""

    def problem(self) -> str | None:
        """Returns the warning to show, if there is one."""


def class_range_check(classes_of: Callable[[Batch], Tensor], count: int) -> LabelCheck | None:
    """Returns a check that class ids are below `count`, or None on a CPU.

    On an accelerator it stands in for the step's own assertion, which XLA drops.
    """
    return None if accelerators.first() is None else _ClassRangeCheck(classes_of, count)


@dataclasses.dataclass(frozen=True)
class _ClassRangeCheck:
    classes_of: Callable[[Batch], Tensor]
    count: int

    def update(self, batch: Batch) -> bool:
        if (highest := np.max(self.classes_of(batch), initial=0)) >= self.count:
            raise UserError(
                f"Classes count from 0 and must be below {self.count}, but one is {highest}."
            )
        return True

    def problem(self) -> None:
        return None
