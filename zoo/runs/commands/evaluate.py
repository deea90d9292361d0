"""`zoo eval`: scores a model on labelled images."""

import contextlib
import logging
from pathlib import Path

import keras

from zoo.config import InferenceConfig
from zoo.config.dotted import Settings, flatten
from zoo.config.folders import folder_name
from zoo.data.readers.layout.pairing import WHOLE
from zoo.data.sources.splitting import is_for_scoring
from zoo.errors import UserError
from zoo.evaluation.protocol import FixedThresholds, Scores
from zoo.models import Thresholds
from zoo.reporting.run_files import changes_behind, fingerprint_of
from zoo.reporting.tables import score_table
from zoo.runs import model_files
from zoo.runs.directory import RunDirectory
from zoo.runs.provenance import changed_settings, is_as_trained, is_other_data, provenance
from zoo.runs.report import write_report
from zoo.runs.scoring import MakeEvaluator, scorer_for, scoring_session
from zoo.runs.source import ModelSource, load_model
from zoo.tasks import Task

_log = logging.getLogger(__name__)


def evaluate(task: Task, config: InferenceConfig, make_evaluator: MakeEvaluator) -> Scores:
    """Writes the scores and their report, and returns the scores."""
    config = _with_all_of_a_split(config)
    source, changed = ModelSource.of(config), changed_settings(config)
    with scoring_session(config, _folder_for(config, changed)) as (devices, directory):
        read_at = source.path.stat().st_mtime_ns if source.path else None
        with devices.scope():
            model = load_model(task, config)
        thresholds = _fixed_thresholds(task, model, config, source, changed)
        scorer, fingerprint = scorer_for(task, model, make_evaluator, config, devices, thresholds)
        origin = provenance(config, source.name, fingerprint)
        scores = scorer() | {"provenance": origin}
        height, width = config.data.image_size
        scorer.details["conditions"] = (
            f"{origin['checkpoint']} on the split {origin['split']} of {origin['data']}, "
            f"at {height}x{width} pixels"
        )

        def write() -> None:
            directory.write_scores(scores, scorer)
            _log.info("\n%s\n", score_table(scores, scorer.evaluator.main_score))
            if task.finds_thresholds and not thresholds and is_as_trained(changed):
                _store_thresholds(task, model, scores, source, read_at)
            if not changed and source.path == directory.best_model:
                _renew_best_scores(directory, scores)
            _log.info("Report: %s", write_report(directory, type(model).__name__))

        devices.cluster.from_chief(write)
    return scores


def _with_all_of_a_split(config: InferenceConfig) -> InferenceConfig:
    """Scores all of a folder such as `test/`, and not only the fifth that training holds out."""
    data = config.data
    is_other = not config.run_dir or "data.dir" in changed_settings(config)
    if not (is_other and data.dir and data.val_split == "val" and is_for_scoring(data.dir)):
        return config
    return config.model_copy(update={"data": data.model_copy(update={"val_split": WHOLE})})


def _fixed_thresholds(
    task: Task, model: keras.Model, config: InferenceConfig, source: ModelSource, changed: Settings
) -> FixedThresholds | None:
    """Returns the thresholds that `predict` applies, so that the scores describe that model.

    Returns None if the evaluation may choose them: for a run that has none, on its own data.
    """
    if not task.finds_thresholds:
        if config.threshold is not None:  # The predictor refuses it, unless the model takes one.
            task.predictor(config, model).at_threshold(config.threshold)
        return None
    if isinstance(config.threshold, float):
        return FixedThresholds(Thresholds(config.threshold), "given")
    if model.thresholds:
        return FixedThresholds(model.thresholds, "stored")
    if source.run and not source.pretrained and not is_other_data(changed):
        return None
    settings = flatten(config.model_dump())
    if source.pretrained:  # For the sake of AP, its evaluation has lowered the setting to 0.
        settings |= task.settings_of(source.pretrained.config)
    return FixedThresholds(Thresholds(settings[str(config.threshold_setting)]), "default")


def _folder_for(config: InferenceConfig, changed: Settings) -> Path:
    """Chooses where the scores go, so that they never replace a run's own with others."""
    folder, run_dir = config.output_dir, config.run_dir
    if folder and not (run_dir and folder.resolve() == run_dir.resolve()):
        if (folder / "config.yaml").is_file():
            raise UserError(f"{folder} holds another run. Use another --output_dir.")
        return folder
    assert run_dir is not None
    run = RunDirectory(run_dir)
    if not changed or not (is_other_data(changed) or run.scores.is_file()):
        return run.path
    if folder:
        raise UserError(
            f"The scores in {run.path} are the run's own, and this evaluation differs in "
            f"{', '.join(changed)}. Use another --output_dir, or leave it out."
        )
    _log.info("This differs from the run's own evaluation, whose scores stay as they are.")
    return run.evaluations / folder_name(changed)


def _renew_best_scores(run: RunDirectory, scores: Scores) -> None:
    """Updates `best.json` if it is of other labels, unless a process that maintains it runs.

    The model is still the one that the earlier labels selected. So their scores stay under
    "when_selected", until training selects the model and its thresholds again.
    """
    with contextlib.suppress(UserError), run.locked("trainer"), run.locked("evaluator"):
        best = run.best_scores()
        if best and not changes_behind(best) and fingerprint_of(best) != fingerprint_of(scores):
            run.write_best_scores({"when_selected": best} | best | scores)


def _store_thresholds(
    task: Task, model: keras.Model, scores: Scores, source: ModelSource, read_at: int | None
) -> None:
    """Adds them to a run's model file that has none, unless another process may replace it."""
    run, path = source.run, source.path
    if not (run and path and path in (run.best_model, run.last_model)):
        return
    task.calibrate(model, scores)
    try:
        with run.locked("trainer"), run.locked("evaluator"):
            if model.thresholds and path.stat().st_mtime_ns == read_at:
                model_files.save_model(model, path)
                _log.info("The thresholds are now in %s", path)
    except UserError as error:
        _log.warning("The thresholds are not stored in %s. %s", path, error)
