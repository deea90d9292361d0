"""Keeps the model with the best score, for training and for continuous evaluation alike."""

import logging
from pathlib import Path
from typing import Any

from zoo import models
from zoo.errors import UserError
from zoo.training.model_files import WEIGHTS_SUFFIX, save_model
from zoo.training.run_directory import RunDirectory

_log = logging.getLogger(__name__)


class WeightsPattern:
    """`--weights_path`: a file name with fields for the epoch, the step and `val_<score>`."""

    def __init__(self, pattern: Path, main_score: str | None) -> None:
        if not pattern.name.endswith(WEIGHTS_SUFFIX):
            pattern = pattern.with_name(pattern.name.removesuffix(".h5") + WEIGHTS_SUFFIX)
            _log.info("Keras needs weights files to end in %s: saving %s", WEIGHTS_SUFFIX, pattern)
        self._pattern = pattern
        self._scores = [main_score, "loss"] if main_score else []
        try:
            self.path({"epoch": 1, "step": 1, **dict.fromkeys(self._scores, 0.5)})
        except (KeyError, ValueError) as error:
            fields = ", ".join(["epoch", "step", *(f"val_{name}" for name in self._scores)])
            raise UserError(
                f"--weights_path cannot be filled in ({error}). Its fields are {fields}."
            ) from error

    def path(self, scores: dict[str, Any]) -> Path:
        fields = {f"val_{name}": scores[name] for name in self._scores}
        name = self._pattern.name.format(epoch=scores["epoch"], step=scores["step"], **fields)
        return self._pattern.with_name(name)


def keep_if_best(
    model: models.Model,
    scores: dict[str, Any],
    main_score: str,
    directory: RunDirectory,
    weights: WeightsPattern | None,
) -> None:
    """The score to beat is read from beside `best.keras`, so going back a few steps keeps it."""
    best = directory.best_scores()
    if best is None or scores[main_score] > best[main_score]:
        save_model(model, directory.best_model)
        if weights is not None:
            save_model(model, weights.path(scores))
        directory.write_best_scores(scores)  # Last: a run killed before this does it all again.
