"""Keeps the model with the best score, for training and for continuous evaluation alike."""

import itertools
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zoo import files, models, remote
from zoo.config import RecipeConfig
from zoo.config.dotted import flatten
from zoo.errors import UserError
from zoo.reporting.run_files import changes_behind, fingerprint_of
from zoo.runs.directory import RunDirectory
from zoo.runs.model_files import WEIGHTS_SUFFIX, load_model, save_model
from zoo.runs.provenance import is_other_data
from zoo.tasks import Task

_log = logging.getLogger(__name__)

_ROUNDING = 1e-4  # How far the scores of one model may differ between machines.
# Scores compare only while these settings, and the images and labels, stay the same.
_CONDITIONS = (
    "data.val_split",
    "data.image_size",
    "data.tile_",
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
    remote.restore(directory.path)  # Or a cleared cache would make any model the best.
    best = directory.best_scores()
    if best and not is_comparable(best, scores, config):
        remote.move(directory.best_model, former := _former_best(directory, best))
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


def store_new_scores(
    task: Task, earlier: dict[str, Any], scores: dict[str, Any], config: RecipeConfig
) -> None:
    """Gives `best.keras` the scores and thresholds of new labels. A copy keeps it as it was."""
    directory = RunDirectory(config.output.model_dir)
    figures = {name: each for name, each in earlier.items() if isinstance(each, float)}
    if any(abs((scores[name] or 0) - each) > _ROUNDING for name, each in figures.items()):
        with files.atomic(former := _former_best(directory, earlier)) as draft:
            shutil.copyfile(directory.best_model, draft)
        _log.info("The best model so far, as it was, is also in %s", former)
        if task.finds_thresholds:
            task.calibrate(model := load_model(former), scores)
            save_model(model, directory.best_model)
    directory.write_best_scores(scores)


def _former_best(directory: RunDirectory, scores: dict[str, Any]) -> Path:
    """Returns a path at which to keep `best.keras` without replacing another model."""
    best, stem = directory.best_model, f"best_at_step_{scores['step']}"
    stems = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    paths, content = map(best.with_stem, stems), files.sha256(best)
    return next(path for path in paths if not path.exists() or files.sha256(path) == content)


def with_conditions(scores: dict[str, Any], config: RecipeConfig) -> dict[str, Any]:
    """Returns the scores with the settings that they were measured under."""
    settings = flatten(config.stored()).items()
    return {**scores, "conditions": {k: v for k, v in settings if k.startswith(_CONDITIONS)}}


def is_comparable(earlier: dict[str, Any], scores: dict[str, Any], config: RecipeConfig) -> bool:
    """Returns whether two scores were measured in the same way, against the same labels.

    `earlier` comes from `with_conditions`.
    """
    is_same_data = is_other_data(changes_behind(earlier)) == is_other_data(changes_behind(scores))
    has_same_labels = fingerprint_of(earlier) in (None, fingerprint_of(scores))
    is_alike = has_same_conditions(earlier, config) and earlier["images"] == scores["images"]
    return is_alike and is_same_data and has_same_labels


def has_same_conditions(earlier: dict[str, Any], config: RecipeConfig) -> bool:
    """Compares the settings behind scores with a config's. One that is newer does not count."""
    conditions = with_conditions({}, config)["conditions"]
    return conditions | earlier["conditions"] == conditions
