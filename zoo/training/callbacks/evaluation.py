"""Scores the model at the end of an epoch, for the callbacks after it to act on."""

import contextlib
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, cast

import keras
import numpy as np

from zoo import remote
from zoo.data import Record
from zoo.engine.names import named_variables
from zoo.evaluation import Evaluator, Scorer
from zoo.evaluation.agreement import Agreement
from zoo.evaluation.protocol import Scores, better_is
from zoo.reporting.run_files import changes_behind, contents, fingerprint_of
from zoo.reporting.tables import score_table
from zoo.runs.model_files import stored_weights
from zoo.runs.provenance import provenance
from zoo.training.best_model import (
    has_same_conditions,
    is_comparable,
    store_new_scores,
    with_conditions,
)
from zoo.training.run import Run
from zoo.training.setup.initial_weights import start_from_pretrained

_log = logging.getLogger(__name__)


class Evaluation(keras.callbacks.Callback):
    """Adds `val_<score>` to the logs and writes `metrics.json`. Without records it does nothing.

    A pretrained model that knows some of the classes is also scored before step 1. If training
    lowers its first headline score, it goes back to weights that are no worse.

    Attributes:
        scores: The latest, with the "epoch" and "step" they belong to; None before the first.
        is_scored_late: Whether the last epoch's weights were scored only after they were saved.
    """

    def __init__(self, run: Run, evaluator: Evaluator, records: Sequence[Record]) -> None:
        super().__init__()
        if run.dataset.is_model_labelled:
            evaluator = cast(Evaluator, Agreement(evaluator))
        self._run = run
        self._epoch = run.resumed.position.epoch if run.resumed else 0
        self._evaluator = evaluator
        self._records = records[: run.config.evaluation.max_images]
        self._directions: dict[str, str] = {}
        self.main_score = evaluator.main_score if records else None
        self.headlines = evaluator.headlines if records else ()
        self.scores: Scores | None = None
        self.is_scored_late = False
        self.pictures: dict[str, Any] = {}
        self._untuned: Scores | None = None

    def direction_of(self, score: str) -> str:
        """Returns "min" or "max", whichever is better for a score or a key of the logs."""
        name = score.removeprefix("val_")
        if name not in self._directions:
            self._directions[name] = better_is(name, self._evaluator)
        return self._directions[name]

    def current_scores(self) -> Scores | None:
        """Returns the scores, if they are those of the present weights and labels."""
        if self.scores is None or self.scores["step"] != self.model.trainer.step:
            return None
        return self.scores if fingerprint_of(self.scores) == self._run.val_fingerprint else None

    def measure(self) -> Scores:
        """Scores the present weights, and keeps and writes nothing."""
        return self._scorer(lambda: self._run.signals.received)

    def on_train_begin(self, logs: Any = None) -> None:
        if self.main_score is not None and self._run.resumed is not None:
            self._rescore_best(self.main_score)
        if self.main_score is not None and self._run.knows_classes:
            self._untuned = with_conditions(self._evaluate(), self._run.config)
            _log.info("Before tuning: %s %.3f", self.headlines[0], self._untuned[self.headlines[0]])

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._run.task.calibrate(self.model, None)  # The weights are about to change.

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        config, self._epoch = self._run.config, epoch + 1
        is_last = self._epoch == config.train.epochs or self.model.stop_training
        if self._records and (is_last or self._epoch % config.evaluation.every_epochs == 0):
            logs |= {f"val_{k}": v for k, v in self._evaluate().items() if isinstance(v, float)}

    def on_train_end(self, logs: Any = None) -> None:
        directory = self._run.directory
        if self.main_score is not None:
            written = self._run.cluster.from_chief(
                lambda: fingerprint_of(contents(directory.scores))
            )
            known = self.current_scores() if written == self._run.val_fingerprint else None
            scores = last = known or self._evaluate()
            if self._untuned and is_comparable(self._untuned, last, self._run.config):
                scores = self._no_worse_than(self._untuned[self.headlines[0]], last)
            self.is_scored_late = known is None and scores is last
            self._run.task.calibrate(self.model, scores)
            _log.info("\n%s\n", score_table(scores, self.main_score))
            if (best := directory.best_scores()) and self._run.cluster.is_chief:
                figure = f"{self.main_score} {best[self.main_score]:.3f}, epoch {best['epoch']}"
                _log.info("Best model (%s): %s", figure, directory.best_model)
        else:
            _log.info("Model: %s", directory.last_model)

    def get_state(self) -> dict[str, Any]:
        """Returns the latest scores, for a checkpoint."""
        untuned = {"untuned": self._untuned} if self._untuned else {}
        return {"scores": self.scores, **untuned}

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes back what `get_state` gave."""
        self.scores, self._untuned = state["scores"], state.get("untuned")

    def _no_worse_than(self, untuned: float, last: Scores) -> Scores:
        """Leaves the model, and `best.keras`, no worse than the checkpoint that they began as."""
        run, name = self._run, self.headlines[0]
        best = run.cluster.from_chief(run.directory.best_scores) or last
        sign = 1 if self.direction_of(name) == "max" else -1
        if sign * best[name] < sign * untuned:  # It was chosen by the score of a new head.
            last, kept = best, "the published weights, under the heads that they lack"
            start_from_pretrained(self.model, run.config.initial)
            run.on_chief(lambda: remote.remove(run.directory.best_model))
        elif sign * last[name] < sign * untuned:
            kept = f"the weights of epoch {best['epoch']}"
            self._assign(stored_weights(run.directory.best_model, self.model))
        else:
            return last
        _log.warning(
            "Tuning lowered %s from %.3f to %.3f, so the run keeps %s. That is a choice by the "
            "validation score, which it flatters a little.",
            *(name, untuned, last[name], kept),
        )
        self.model.trainer.reset_averages()
        return self._evaluate({"weights": kept})

    def _rescore_best(self, main_score: str) -> None:
        """Scores `best.keras` again if the validation labels have changed since it was selected."""
        run, directory = self._run, self._run.directory
        if not (best := run.cluster.from_chief(directory.best_scores)):
            return
        if "when_selected" in best:  # `zoo eval` has renewed the scores, and left the model.
            best = best["when_selected"]
        elif fingerprint_of(best) == run.val_fingerprint:
            return
        if changes_behind(best) or not has_same_conditions(best, run.config):
            return  # `keep_if_best` sets such a model aside.
        own = {name: variable.numpy() for name, variable in named_variables(self.model).items()}
        self._assign(stored_weights(remote.pull(directory.best_model), self.model))
        scores = self._measure(best["epoch"], best["step"])
        self._assign(own)
        if round(scores[main_score], 3) != round(best[main_score], 3):
            _log.warning(
                "On the present validation data, the best model's %s is %.3f. It was %.3f.",
                *(main_score, scores[main_score], best[main_score]),
            )
        run.on_chief(lambda: store_new_scores(run.task, best, best | scores, run.config))

    def _assign(self, weights: Mapping[str, np.ndarray]) -> None:
        for name, variable in named_variables(self.model).items():
            variable.assign(weights[name])

    def _evaluate(self, metadata: Scores | None = None) -> Scores:
        run = self._run
        with self.model.averaged_weights():
            scores = self._measure(self._epoch, self.model.trainer.step) | (metadata or {})
        self.scores, self.pictures = scores, self._scorer.pictures
        run.task.calibrate(self.model, scores)
        run.on_chief(lambda: run.directory.write_scores(scores, self._scorer))
        return scores

    def _measure(self, epoch: int, step: int) -> Scores:
        run = self._run
        checkpoint = run.directory.checkpoints.path_of(step).name
        origin = provenance(run.config, checkpoint, run.val_fingerprint)
        scores = self.measure()
        return {**scores, "epoch": epoch, "step": step, "provenance": origin}

    @functools.cached_property
    def _scorer(self) -> Scorer:
        cache = self._run.feature_cache  # With it, only the first evaluation runs the backbone.
        with self.model.encoding_with(cache.encode) if cache else contextlib.nullcontext():
            return Scorer(self._evaluator, self._records, self._run.strategy)
