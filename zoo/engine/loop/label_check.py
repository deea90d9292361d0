"""Lets a model look at the first batches of `fit`, for labels that it would silently misread."""

from typing import Protocol

from zoo.engine.phase import Batch

CHECKED_BATCHES = 50


class LabelCheck(Protocol):
    """Inspects the labels of the first batches of `fit`."""

    def update(self, batch: Batch) -> bool:
        """Sees one replica's batch on the host. Returns whether it needs to see more."""

    def problem(self) -> str | None:
        """Returns the warning to show, if there is one."""
