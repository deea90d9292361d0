"""A progress bar, and one log line per epoch."""

import logging
import time
from typing import Any

import keras

from zoo import console
from zoo.training.callbacks.evaluation import Evaluation
from zoo.training.run import Run

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 60


class Progress(keras.callbacks.Callback):
    """Where there is no terminal for the bar, a long epoch gets a line each minute instead."""

    def __init__(self, run: Run, evaluation: Evaluation) -> None:
        super().__init__()
        self._evaluation = evaluation
        self._bar = console.progress_bar()
        self._task = self._bar.add_task("", total=run.steps_per_epoch)
        run.exits.callback(self._hide_bar)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._title = f"Epoch {epoch + 1}/{self.params['epochs']}"
        self._began = self._last_line = time.monotonic()
        self._bar.reset(self._task, description=self._title)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._bar.update(self._task, completed=batch)
        self._bar.start()

    def on_train_batch_end(self, batch: int, logs: dict[str, Any]) -> None:
        status = f"{self._title}  loss {logs['loss']:.4f}"
        self._bar.update(self._task, description=status)
        if batch + 1 == self.params["steps"]:
            self._hide_bar()  # Evaluation shows its own.
        elif self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            _log.info("%s  step %d/%d", status, batch + 1, self.params["steps"])
            self._last_line = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        self._hide_bar()
        scores = self._evaluation.scores or {}
        details = {f"val_{name}" for name in scores if name not in self._evaluation.headlines}
        figures = (
            f"{name} {value:.4f}"
            for name, value in sorted(logs.items(), key=lambda pair: pair[0] != "loss")
            if isinstance(value, float) and name not in details
        )
        _log.info(
            "%s  %s  (%.0f s)", self._title, "  ".join(figures), time.monotonic() - self._began
        )

    def _hide_bar(self) -> None:
        if not self._bar.disable:
            self._bar.stop()
