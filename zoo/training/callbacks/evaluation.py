"""Scores the model at the end of an epoch, for the callbacks after it to act on."""

import logging
from collections.abc import Sequence
from typing import Any

import keras

from zoo.data import Record
from zoo.evaluation import Evaluator, Scorer
from zoo.evaluation.protocol import Scores, better_is
from zoo.reporting.tables import score_table
from zoo.training.run import Run

_log = logging.getLogger(__name__)


class Evaluation(keras.callbacks.Callback):
    """Adds `val_<score>` to the logs and writes `metrics.json`. Without records it does nothing.

    Attributes:
        scores: The latest, with the "epoch" and "step" they belong to; None before the first.
    """

    def __init__(self, run: Run, evaluator: Evaluator, records: Sequence[Record]) -> None:
        super().__init__()
        self._run = run
        self._epoch = run.resumed.position.epoch if run.resumed else 0
        self._evaluator = evaluator
        self._records = records[: run.config.evaluation.max_images]
        self._directions: dict[str, str] = {}
        self._scorer: Scorer | None = None
        self.main_score = evaluator.main_score if records else None
        self.headlines = evaluator.headlines if records else ()
        self.scores: Scores | None = None
        self.pictures: dict[str, Any] = {}

    def direction_of(self, score: str) -> str:
        """Either "min" or "max", whichever is better for a score or a key of the logs."""
        name = score.removeprefix("val_")
        if name not in self._directions:
            self._directions[name] = better_is(name, self._evaluator)
        return self._directions[name]

    def current_scores(self) -> Scores | None:
        """The scores, if they are of the weights that the model has now."""
        is_current = self.scores is not None and self.scores["step"] == self.model.trainer.step
        return self.scores if is_current else None

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        config, self._epoch = self._run.config, epoch + 1
        is_last = self._epoch == config.train.epochs or self.model.stop_training
        if self._records and (is_last or self._epoch % config.evaluation.every_epochs == 0):
            logs |= {f"val_{k}": v for k, v in self._evaluate().items() if isinstance(v, float)}

    def on_train_end(self, logs: Any = None) -> None:
        directory = self._run.directory
        if self.main_score is not None:
            scores = self.current_scores() or self._evaluate()
            _log.info("\n%s\n", score_table(scores, self.main_score))
            if (best := directory.best_scores()) and self._run.cluster.is_chief:
                figure = f"{self.main_score} {best[self.main_score]:.3f}, epoch {best['epoch']}"
                _log.info("Best model (%s): %s", figure, directory.best_model)
        else:
            _log.info("Model: %s", directory.last_model)

    def get_state(self) -> dict[str, Any]:
        """The latest scores, for a checkpoint."""
        return {"scores": self.scores}

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes back what `get_state` gave."""
        self.scores = state["scores"]

    def _evaluate(self) -> Scores:
        run = self._run
        self._scorer = scorer = self._scorer or Scorer(self._evaluator, self._records, run.strategy)
        with self.model.averaged_weights():
            scores = scorer(lambda: run.signals.received)
        self.scores = scores = {**scores, "epoch": self._epoch, "step": self.model.trainer.step}
        self.pictures = scorer.pictures
        run.on_chief(lambda: run.directory.write_scores(scores, scorer))
        return scores
