"""Writes `last.keras`, `best.keras` and the files of `--weights_path`."""

from typing import Any

import keras

from zoo.training.callbacks.evaluation import Evaluation
from zoo.training.directory.best_model import WeightsPattern, keep_if_best
from zoo.training.directory.model_files import save_model
from zoo.training.run import Run


class SaveModels(keras.callbacks.Callback):
    """Saves after each epoch. In a run without scores, `--weights_path` gets every epoch."""

    def __init__(self, run: Run, evaluation: Evaluation) -> None:
        super().__init__()
        self._run = run
        self._evaluation = evaluation
        pattern = run.config.output.weights_path
        self._weights = WeightsPattern(pattern, evaluation.headlines) if pattern else None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._run.on_chief(lambda: self._save(epoch + 1))

    def _save(self, epoch: int) -> None:
        directory, main_score = self._run.directory, self._evaluation.main_score
        save_model(self.model, directory.last_model)
        if main_score is None:
            if self._weights is not None:
                position = {"epoch": epoch, "step": self.model.trainer.step}
                save_model(self.model, self._weights.path(position))
        elif scores := self._evaluation.current_scores():
            direction = self._evaluation.direction_of(main_score)
            keep_if_best(self.model, scores, main_score, direction, self._run.config, self._weights)
