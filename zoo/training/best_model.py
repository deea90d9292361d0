"""Keeps the model with the best score, for training and for continuous evaluation alike."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo import models
from zoo.config import RecipeConfig
from zoo.config.dotted import flatten
from zoo.errors import UserError
from zoo.reporting.run_files import changes_behind
from zoo.runs.directory import RunDirectory
from zoo.runs.model_files import WEIGHTS_SUFFIX, save_model
from zoo.runs.provenance import is_other_data

_log = logging.getLogger(__name__)

# Scores compare only while these settings, and the number of images, stay the same.
_CONDITIONS = (
    "data.val_split",
    "data.image_size",
    "data.ignore_label",
    "data.max_objects",
    "data.mask_format",
    "data.colors",
    "data.bands",
    "data.value_range",
    "data.crowds_as_objects",
    "data.vpq_windows",
    "evaluation.feature",
    "inference.",
)


class WeightsPattern:
    """`--weights_path`: a file name with fields for the epoch, the step and `val_<score>`."""

    def __init__(self, pattern: Path, scores: Sequence[str]) -> None:
        if not pattern.name.endswith(WEIGHTS_SUFFIX):
            pattern = pattern.with_name(pattern.name.removesuffix(".h5") + WEIGHTS_SUFFIX)
            _log.info("Keras needs weights files to end in %s: saving %s", WEIGHTS_SUFFIX, pattern)
        self._pattern = pattern
        self._scores = scores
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
    direction: str,
    config: RecipeConfig,
    weights: WeightsPattern | None,
) -> None:
    """Saves the model as `best.keras` if it beats the score that is stored beside that file."""
    directory = RunDirectory(config.output.model_dir)
    best = directory.best_scores()
    if best and not is_comparable(best, scores, config):
        former = directory.best_model.with_stem(f"best_at_step_{best['step']}")
        directory.best_model.replace(former)
        _log.warning("Scores are now measured another way. The best model so far is %s", former)
        best = None
    sign = 1 if direction == "max" else -1
    gain = 1 if best is None else sign * (scores[main_score] - best[main_score])
    # In a tie, a trained model wins over the published one that it began as.
    if gain > 0 or (gain == 0 and best and best["step"] == 0 < scores["step"]):
        save_model(model, directory.best_model)
        if weights is not None:
            save_model(model, weights.path(scores))
        # Last: a run that is killed before this does it all again.
        directory.write_best_scores(with_conditions(scores, config))


def with_conditions(scores: dict[str, Any], config: RecipeConfig) -> dict[str, Any]:
    """Returns the scores with the settings that they were measured under."""
    settings = flatten(config.stored()).items()
    return {**scores, "conditions": {k: v for k, v in settings if k.startswith(_CONDITIONS)}}


def is_comparable(earlier: dict[str, Any], scores: dict[str, Any], config: RecipeConfig) -> bool:
    """Returns whether two scores were measured in the same way.

    `earlier` comes from `with_conditions`. A setting newer than the run does not count.
    """
    conditions = with_conditions(scores, config)["conditions"]
    is_alike = conditions | earlier["conditions"] == conditions
    is_same_data = is_other_data(changes_behind(earlier)) == is_other_data(changes_behind(scores))
    return is_alike and is_same_data and earlier["images"] == scores["images"]
