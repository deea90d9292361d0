"""Lets a model look at the first batches of `fit`, for labels that it would silently misread."""

from typing import Any, Protocol

CHECKED_BATCHES = 50


class LabelCheck(Protocol):
    def update(self, batch: Any) -> bool:
        """Sees one replica's batch on the host. Returns whether it needs to see more."""

    def problem(self) -> str | None:
        """What to warn of."""
