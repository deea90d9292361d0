"""`--mode=continuous_eval`: scores checkpoints as another process writes them."""

import logging
from collections.abc import Iterator

from zoo import files, remote, tasks
from zoo.config import RecipeConfig
from zoo.errors import UserError
from zoo.evaluation.protocol import better_is
from zoo.reporting.run_files import changes_behind, contents
from zoo.reporting.tables import score_table
from zoo.runs import model_files
from zoo.runs.checkpoints import Checkpoint, CheckpointFolder, DamagedCheckpointError
from zoo.runs.devices import strategy_kind
from zoo.runs.directory import RunDirectory
from zoo.runs.history import History
from zoo.runs.provenance import changed_settings, is_as_trained, provenance
from zoo.runs.report import write_report
from zoo.runs.scoring import MakeEvaluator, scorer_for, scoring_session
from zoo.runs.source import configured
from zoo.training.best_model import WeightsPattern, keep_if_best
from zoo.training.summaries import Summaries

_log = logging.getLogger(__name__)


def continuous_eval(config: RecipeConfig, make_evaluator: MakeEvaluator) -> None:
    """Scores each checkpoint until the run has finished, or has been silent for the timeout."""
    if strategy_kind(config.devices) == "multi_worker":
        raise UserError(
            "continuous_eval is one process, outside the cluster. Unset TF_CONFIG for it."
        )
    task = tasks.of(config)
    _refuse_to_replace_other_scores(config)
    with (
        scoring_session(config, config.run_dir) as (devices, directory),
        directory.locked("evaluator"),
    ):
        history = History.read(directory.path / "evaluation.csv")
        model = scores = None
        for checkpoint in _new_checkpoints(directory.checkpoints, history, config):
            if model is None:
                with devices.scope():
                    model = configured(task, model_files.model_of(checkpoint), config)
                scorer, fingerprint = scorer_for(task, model, make_evaluator, config, devices)
                main_score, pattern = scorer.evaluator.main_score, config.output.weights_path
                weights = WeightsPattern(pattern, scorer.evaluator.headlines) if pattern else None
                direction = better_is(main_score, scorer.evaluator)
                summaries = Summaries(config, "validation")
            model_files.assign_weights(model, checkpoint)

            step, epoch = checkpoint.position.step, checkpoint.position.epoch
            origin = provenance(config, directory.checkpoints.path_of(step).name, fingerprint)
            scores = {**scorer(), "epoch": epoch, "step": step, "provenance": origin}
            task.calibrate(model, scores)
            remote.pull(directory.path)  # The trainer's history, and its best model.
            _refuse_to_replace_other_scores(config)  # The trainer may have scored meanwhile.
            directory.write_scores(scores, scorer)
            keep_if_best(model, scores, main_score, direction, config, weights)
            summaries.write_scores(scores, scorer.pictures)
            figures = {name: value for name, value in scores.items() if isinstance(value, float)}
            history.rows = [row for row in history.rows if int(row["step"]) < step]
            history.add({"epoch": epoch, "step": step, **figures})
            write_report(directory, config.model.name)
            directory.push(wait=False)
            _log.info("Step %d: %s %.4f", step, main_score, scores[main_score])
        if scores is not None:
            _log.info("\n%s\n", score_table(scores, main_score))


def _refuse_to_replace_other_scores(config: RecipeConfig) -> None:
    """Allows other data or settings only in a run that has no scores, or has them from the same."""
    earlier, changed = contents(RunDirectory(config.run_dir).scores), changed_settings(config)
    if earlier and not is_as_trained(changed) and changed != changes_behind(earlier):
        raise UserError(
            f"The scores in {config.run_dir} are the run's own, and this evaluation differs in "
            f"{', '.join(changed)}. Leave that out, or use --mode=eval, which keeps both."
        )


def _new_checkpoints(
    folder: CheckpointFolder, history: History, config: RecipeConfig
) -> Iterator[Checkpoint]:
    """Yields each trained checkpoint that is not yet scored, oldest first, and the final one."""
    timeout = config.evaluation.timeout_seconds
    scored = {int(row["step"]) for row in history.rows}
    scored_at = history.path.stat().st_mtime_ns if scored else 0
    seen: set[tuple[int, int]] = set()

    def unseen() -> list[tuple[int, int]]:
        remote.pull(folder.path)
        # With the time of writing: a run that goes back to an earlier step saves steps again.
        try:
            stamps = [(step, path.stat().st_mtime_ns) for step, path in folder.by_step().items()]
        except FileNotFoundError:
            return unseen()
        return [stamp for stamp in stamps if stamp not in seen]

    while files.wait_for(unseen, timeout):
        for step, written_at in unseen():
            seen.add((step, written_at))
            try:
                checkpoint = Checkpoint.read(folder.path_of(step))
            except DamagedCheckpointError as error:
                _log.warning("%s Passing over it.", error)
                continue
            is_scored = step in scored and written_at <= scored_at
            is_extended = checkpoint.settings["train"]["epochs"] < config.train.epochs
            is_final = checkpoint.finished and not is_extended and not unseen()
            if step > 0 and (is_final or not is_scored):  # The labels may have changed since.
                yield checkpoint
            if is_final and not unseen():
                _log.info("The run has finished, and its checkpoints are scored.")
                return
    _log.info("No new checkpoint in %g seconds (evaluation.timeout_seconds); stopping.", timeout)
