"""`--mode=eval`: scores a run's model."""

import logging
from pathlib import Path
from typing import Any

from zoo import tasks
from zoo.config import RecipeConfig
from zoo.config.folders import folder_name
from zoo.errors import UserError
from zoo.evaluation.protocol import Scores
from zoo.reporting.tables import score_table
from zoo.runs import model_files
from zoo.runs.commands.scoring import MakeEvaluator, scorer_for, scoring_session
from zoo.runs.directory import RunDirectory
from zoo.runs.loading import load_model, model_name, model_path
from zoo.runs.provenance import is_as_trained, is_trial, provenance
from zoo.runs.report import write_report

_log = logging.getLogger(__name__)


def evaluate(config: RecipeConfig, make_evaluator: MakeEvaluator) -> Scores:
    origin, path = provenance(config, model_name(config)), model_path(config)
    folder = _folder_for(config, origin["changed"])
    with scoring_session(config, folder) as (devices, directory):
        read_at = path.stat().st_mtime_ns if path else None
        with devices.scope():
            model = load_model(config)
        scorer = scorer_for(model, make_evaluator, config, devices)
        scores = scorer() | {"provenance": origin}
        height, width = config.data.image_size
        scorer.details["conditions"] = (
            f"{origin['checkpoint']} on the split {origin['split']} of {origin['data']}, "
            f"at {height}x{width} pixels"
        )

        def write() -> None:
            if origin["changed"] and folder == config.output.model_dir:
                directory.keep_own_scores()
            directory.write_scores(scores, scorer)
            _log.info("\n%s\n", score_table(scores, scorer.evaluator.main_score))
            if path and is_as_trained(origin["changed"]):
                _store_thresholds(model, scores, config, path, read_at)
            _log.info("Report: %s", write_report(config, directory))

        devices.cluster.from_chief(write)
    return scores


def _folder_for(config: RecipeConfig, changed: dict[str, Any]) -> Path:
    """A trial gets one of its own, unless the run has no scores to lose."""
    run = RunDirectory(config.output.model_dir)
    if config.output_dir and config.output_dir.resolve() != run.path.resolve():
        if (config.output_dir / "config.yaml").is_file():
            raise UserError(f"{config.output_dir} holds another run. Use another --output_dir.")
        return config.output_dir
    if config.output_dir or not (is_trial(changed) and run.scores.is_file()):
        return run.path
    _log.info("These are not the run's settings, so its own scores and report stay as they are.")
    return run.evaluations / folder_name(changed)


def _store_thresholds(
    model: Any, scores: Scores, config: RecipeConfig, path: Path, read_at: int | None
) -> None:
    """In a run's own model file that lacks them, unless another process may be replacing that."""
    run, task = RunDirectory(config.output.model_dir), tasks.of(config)
    if (
        not task.finds_thresholds
        or path not in (run.best_model, run.last_model)
        or model.thresholds
    ):
        return
    task.calibrate(model, scores)
    try:
        with run.locked("trainer"), run.locked("evaluator"):
            if model.thresholds and path.stat().st_mtime_ns == read_at:
                model_files.save_model(model, path)
                _log.info("The thresholds are now in %s", path)
    except UserError as error:
        _log.warning("The thresholds are not stored in %s. %s", path, error)
