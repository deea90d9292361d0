"""A progress bar, and one log line per epoch."""

import logging
import time
from typing import Any

import keras

from zoo import console
from zoo.training.callbacks.evaluation import Evaluation
from zoo.training.run import Run

_log = logging.getLogger(__name__)


class Progress(keras.callbacks.Callback):
    """Shows progress and times each epoch. Without a terminal, it logs a line now and then."""

    accepts_stale_logs = True

    def __init__(self, run: Run, evaluation: Evaluation) -> None:
        super().__init__()
        self._run, self._evaluation = run, evaluation
        self._bar = console.progress_bar()
        self._task = self._bar.add_task("", total=run.steps_per_epoch)
        self._pace = console.Pace(run.config.train.epochs * run.steps_per_epoch)
        self._cached = 0
        run.exits.callback(self._hide_bar)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._title = f"Epoch {epoch + 1}/{self.params['epochs']}"
        self._began = time.monotonic()
        self._bar.reset(self._task, description=self._title)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._bar.update(self._task, completed=batch)
        self._bar.start()

    def on_train_batch_end(self, batch: int, logs: dict[str, Any]) -> None:
        status = f"{self._title}  loss {logs['loss']:.4f}"
        self._bar.update(self._task, description=status)
        caching = self._advance()
        if batch + 1 == self.params["steps"]:
            self._hide_bar()  # Evaluation shows its own.
        elif self._bar.disable and self._pace.is_line_due():
            place = f"step {batch + 1}/{self.params['steps']}"
            _log.info("%s  %s%s", status, place, caching or self._pace.remaining())

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        self._hide_bar()
        scores = self._evaluation.scores or {}
        details = {f"val_{name}" for name in scores if name not in self._evaluation.headlines}
        figures = (
            f"{name} {value:.4f}"
            for name, value in sorted(logs.items(), key=lambda pair: pair[0] != "loss")
            if isinstance(value, float) and name not in details
        )
        self._advance()  # Scoring takes its time, too.
        seconds = time.monotonic() - self._began
        self._run.on_chief(lambda: self._run.directory.write_epoch_time(epoch + 1, seconds))
        line = f"{self._title}  {'  '.join(figures)}  ({seconds:.0f} s)"
        _log.info("%s%s", line, "" if self.model.stop_training else self._pace.remaining())

    def _advance(self) -> str:
        """Counts the time since the last call. If that filled the cache, returns a note instead."""
        self._pace.advance(self.model.trainer.step)
        cache = self._run.feature_cache
        if cache is None or cache.written == self._cached:
            return ""
        if cache.is_full or self._run.draws_per_view < 2:  # Later steps will be as slow.
            return ""
        self._cached = cache.written
        self._pace.restart()
        return f"  {self._cached} views cached so far"

    def _hide_bar(self) -> None:
        if not self._bar.disable:
            self._bar.stop()
