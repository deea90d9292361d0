"""Decides where a stored run goes on, and whether today's settings may continue it."""

import logging
from collections.abc import Sequence
from pathlib import Path

from zoo import remote
from zoo.config import RecipeConfig
from zoo.config.config_files import migrated
from zoo.config.dotted import flatten
from zoo.config.flags import label
from zoo.config.resolving import Config
from zoo.errors import UserError
from zoo.runs.checkpoints import Checkpoint, Position
from zoo.runs.directory import RunDirectory

_log = logging.getLogger(__name__)

# A change here would not fit the stored weights, optimizer state or place in the data.
_FIXED = (
    *("model.", "seed", "train.batch_size", "steps per epoch", "classes"),
    *("optimizer.name", "optimizer.accumulation_steps", "use of optimizer.ema"),
    *("discriminator.optimizer.name", "data.channels", "data.reverse", "loss.discriminator_steps"),
    "data.split_rules",
)
_NOT_OF_TRAINING = (
    *("checkpoints.", "devices.", "export.", "logging.", "model.imports", "output.", "prediction."),
    *("evaluation.every_epochs", "evaluation.timeout_seconds", "data.buckets"),
)


def choose_checkpoint(
    directory: RunDirectory, config: RecipeConfig
) -> tuple[Path, Checkpoint] | None:
    """Returns the checkpoint that `--checkpoint` names, else the newest, or None for a new run."""
    if config.checkpoint is not None:
        path = directory.checkpoints.find(config.checkpoint)
        if path.suffix != ".npz":
            raise UserError(
                f"{path} holds no training state, as the files in checkpoints/ do. "
                "To start a new run from its weights, use --initial_checkpoint."
            )
        return path, Checkpoint.read(path)
    if newest := directory.checkpoints.newest_readable():
        _, checkpoint = newest
        # A run that saved no step has nothing to lose, so new settings simply replace it.
        if checkpoint.position.step or checkpoint.settings == config.stored():
            return newest
    if (best := directory.best_scores()) and not best["step"]:  # A published model, untuned.
        remote.remove(directory.best_model)
    if directory.best_model.exists() or directory.last_model.exists():
        raise UserError(
            f"{directory.path} holds a trained model, but no checkpoint to resume from. Use "
            f"another --model_dir, with --initial_checkpoint={directory.path} to build on it."
        )
    return None


def starting_point(
    checkpoint: Checkpoint, config: RecipeConfig, changes: dict[str, str]
) -> Position:
    """Returns the checkpoint's position, or one past the last epoch if no training is left."""
    epochs, position = config.train.epochs, checkpoint.position
    may_go_on = any(key.startswith("train.") for key in changes)
    if position.epoch >= epochs or (checkpoint.finished and not may_go_on):
        _refuse_unapplied(changes, config, position.epoch)
        return Position(position.step, max(epochs, position.epoch))
    return position


def _refuse_unapplied(changes: dict[str, str], config: RecipeConfig, epoch: int) -> None:
    """Refuses new settings for a finished run, whose old scores would pass for theirs."""
    if refused := [text for key, text in changes.items() if not key.startswith(_NOT_OF_TRAINING)]:
        title = (
            f"The run in {config.output.model_dir} finished at epoch {epoch}, with other settings:"
        )
        raise UserError(
            "\n  ".join([title, *refused])
            + f"\nTo train with these, use another --model_dir, or --epochs={epoch + 1} or more to "
            "go on. To score the run with them, use --mode=eval."
        )


def log_resumption(checkpoint: Checkpoint, is_finished: bool, changes: dict[str, str]) -> None:
    if is_finished:
        _log.info(
            "This run finished at epoch %d. Raise --epochs to go on.", checkpoint.position.epoch
        )
        for change in changes.values():
            _log.warning("Not applied, as no training is left: %s.", change)
    else:
        _log.info("Resuming from step %d", checkpoint.position.step)
        for change in changes.values():
            _log.info("  %s", change)


def with_original_start(config: Config, checkpoint: Checkpoint) -> Config:
    """Puts back the initial weights that the run really had, so that its config stays true."""
    stored = stored_config(config, checkpoint)
    model = config.model.model_copy(update=stored.model.model_dump(include={"backbone_weights"}))
    original = config.model_copy(update={"model": model, "initial": stored.initial})
    if original != config:
        _log.warning(
            "This run has begun already, so --backbone_weights, --pretrained and "
            "--initial_checkpoint are not read. "
            "To start from other weights, use another --model_dir."
        )
    return original


def with_original_split(config: Config, checkpoint: Checkpoint) -> Config:
    """Puts back the rules by which the run's data was split, unless the user names others."""
    if "split_rules" in config.data.model_fields_set:
        return config
    rules = {"split_rules": stored_config(config, checkpoint).data.split_rules}
    return config.model_copy(update={"data": config.data.model_copy(update=rules)})


def asks_for_the_same_data(config: RecipeConfig, checkpoint: Checkpoint) -> bool:
    """Returns whether the user means to go on with the data that the run had.

    With `--checkpoint`, or other `data` or `teacher` settings, they mean today's data.
    """
    sizes = {"image_size", "buckets", "tile_size", "tile_overlap"}
    before, now = (
        each.model_dump(include={"data", "teacher"}, exclude={"data": sizes})
        for each in (stored_config(config, checkpoint), config)
    )
    return config.checkpoint is None and before == now


def stored_config(config: RecipeConfig, checkpoint: Checkpoint) -> RecipeConfig:
    """Validates the stored settings, so that one which is newer than the run gets its default."""
    return type(config).model_validate(migrated(checkpoint.settings))


def changed_settings(
    checkpoint: Checkpoint, config: RecipeConfig, class_names: Sequence[str], steps_per_epoch: int
) -> dict[str, str]:
    """Describes each setting that differs from the checkpoint's, or refuses if one must not."""
    before, now = flatten(stored_config(config, checkpoint).stored()), flatten(config.stored())
    for settings in before, now:
        settings["use of optimizer.ema"] = settings["optimizer.ema"] is not None
    before |= {"classes": checkpoint.class_names, "steps per epoch": checkpoint.steps_per_epoch}
    now |= {"classes": list(class_names), "steps per epoch": steps_per_epoch}
    changes = {
        key: f"{label(key)} was {before.get(key)}, and is now {now.get(key)}"
        for key in {**before, **now}
        if before.get(key) != now.get(key) and key != "output.model_dir"
    }
    if refused := [
        text for key, text in changes.items() if key.startswith(_FIXED) and key != "model.imports"
    ]:
        run = config.output.model_dir
        raise UserError(
            "\n  ".join([f"The run in {run} cannot continue with these changes:", *refused])
            + f"\nContinue it with --config={run / 'config.yaml'}, or start anew in another "
            "--model_dir (--initial_checkpoint keeps the weights)."
        )
    return changes
