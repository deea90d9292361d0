"""Writes `training.csv`."""

from typing import Any

import keras

from zoo.runs.history import History
from zoo.training.run import Run


class CSVLogger(keras.callbacks.Callback):
    """One row per epoch, counted from 1. Rows are part of a checkpoint, so none is ever doubled."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run
        self._history = History(run.directory.history, [])

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        figures = {name: value for name, value in logs.items() if isinstance(value, int | float)}
        rate = float(self.model.optimizer.learning_rate)
        row = {
            "epoch": epoch + 1,
            "step": self.model.trainer.step,
            **figures,
            "learning_rate": rate,
        }
        self._history.rows.append(row)
        self._run.on_chief(self._history.write)

    def get_state(self) -> dict[str, Any]:
        """Returns the rows, for a checkpoint."""
        return {"rows": self._history.rows}

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes back what `get_state` gave."""
        self._history.rows = state["rows"]
        self._run.on_chief(self._history.write)
