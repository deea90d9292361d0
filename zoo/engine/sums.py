"""The losses' totals and counts, which stay on the device until someone asks for them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from zoo.engine import label_errors
from zoo.ops.backend import tf


class RunningSums:
    """Adds up the losses of each step. Reading either property waits for the device.

    That is also when an error that a step has reported about its labels is raised.
    """

    def __init__(self, total: Mapping[str, np.ndarray] | None = None) -> None:
        self._total = dict(total or {})
        self._latest: dict[str, np.ndarray] = {}
        self._waiting: list[tuple[Sequence[str], tf.Tensor]] = []
        self._excused: set[str] = set()

    def add(self, names: Sequence[str], table: tf.Tensor) -> None:
        """Queues one call's totals and counts, float64 `[losses, 2]`."""
        self._waiting.append((names, table))

    def clear(self) -> None:
        self._total, self._waiting, self._excused = {}, [], set()

    @property
    def total(self) -> dict[str, np.ndarray]:
        """Each loss's total and count since `clear`."""
        self._fetch()
        return self._total

    @property
    def latest(self) -> dict[str, np.ndarray]:
        """Each loss's total and count in the last call."""
        self._fetch()
        return self._latest

    def _fetch(self) -> None:
        waiting, self._waiting = self._waiting, []
        for names, table in waiting:
            rows = dict(zip(names, table.numpy(), strict=True))
            self._latest = label_errors.without_errors(rows, self._excused)
            self._total = {n: self._total.get(n, 0) + pair for n, pair in self._latest.items()}
