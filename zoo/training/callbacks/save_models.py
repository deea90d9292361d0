"""Writes `last.keras`, `best.keras` and the files of `--weights_path`."""

from typing import Any

import keras

from zoo.runs.model_files import save_model
from zoo.training.best_model import WeightsPattern, keep_if_best
from zoo.training.callbacks.evaluation import Evaluation
from zoo.training.run import Run


class SaveModels(keras.callbacks.Callback):
    """Saves after each epoch. In a run without scores, `--weights_path` gets every epoch."""

    def __init__(self, run: Run, evaluation: Evaluation) -> None:
        super().__init__()
        self._run = run
        self._evaluation = evaluation
        pattern = run.config.output.weights_path
        self._weights = WeightsPattern(pattern, evaluation.headlines) if pattern else None

    def on_train_begin(self, logs: Any = None) -> None:
        if self._run.knows_classes:
            self._run.on_chief(self._keep_if_best)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._run.on_chief(lambda: self._save(epoch + 1))

    def on_train_end(self, logs: Any = None) -> None:
        if self._evaluation.is_scored_late:  # The files lack those scores' thresholds.
            self._run.on_chief(self._save_scored)
        elif self._run.config.initial.pretrained:  # `Evaluation` may have changed the weights.
            self._run.on_chief(self._keep_if_best)

    def _save(self, epoch: int) -> None:
        save_model(self.model, self._run.directory.last_model)
        if self._evaluation.main_score is None and self._weights is not None:
            position = {"epoch": epoch, "step": self.model.trainer.step}
            save_model(self.model, self._weights.path(position))
        self._keep_if_best()

    def _save_scored(self) -> None:
        if self._run.task.finds_thresholds:
            save_model(self.model, self._run.directory.last_model)
        self._keep_if_best()

    def _keep_if_best(self) -> None:
        main_score = self._evaluation.main_score
        if main_score is not None and (scores := self._evaluation.current_scores()):
            direction = self._evaluation.direction_of(main_score)
            keep_if_best(self.model, scores, main_score, direction, self._run.config, self._weights)
