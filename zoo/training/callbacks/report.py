"""Keeps `report.html` up to date."""

import logging
import time
from pathlib import Path
from typing import Any

import keras

from zoo import files
from zoo.reporting.run_files import contents
from zoo.runs.report import write_report
from zoo.training.run import Run

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_PAGES = 60


class Report(keras.callbacks.Callback):
    """Writes it at the end, and on the way after an epoch, at most once a minute."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run
        self._written_at = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if epoch + 1 < self.params["epochs"]:
            self._run.on_chief(self._write_if_due)

    def on_train_end(self, logs: Any = None) -> None:
        if self._run.teacher:
            self._run.on_chief(self._compare_with_teacher)
        self._run.on_chief(lambda: _log.info("Report: %s", self._write()))

    def _compare_with_teacher(self) -> None:
        directory, comparison = self._run.directory, self._run.comparison
        assert comparison is not None
        name, best = contents(directory.details).get("main_score"), directory.best_scores() or {}
        files.write_json(directory.teacher_and_student, comparison.with_student(name, best))

    def _write(self) -> Path:
        return write_report(self._run.directory, self._run.config.model.name)

    def _write_if_due(self) -> None:
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_PAGES:
            self._write()
            self._written_at = time.monotonic()
