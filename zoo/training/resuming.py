"""Decides whether today's settings may continue a stored run."""

import logging
from collections.abc import Sequence

from zoo.config import RecipeConfig
from zoo.config.flags import label
from zoo.config.resolving import Config, flatten
from zoo.errors import UserError
from zoo.training.checkpoints import Checkpoint

_log = logging.getLogger(__name__)

# A change here would not fit the stored weights, optimizer state or place in the data.
_FIXED = (
    *("model.", "seed", "train.batch_size", "steps per epoch", "classes"),
    *("optimizer.name", "optimizer.accumulation_steps", "use of optimizer.ema"),
    *("discriminator.optimizer.name", "data.channels", "data.reverse", "loss.discriminator_steps"),
)


def with_original_start(config: Config, checkpoint: Checkpoint) -> Config:
    """Puts back the initial weights that the run really had, so that its config stays true."""
    stored = _stored_config(config, checkpoint)
    model = config.model.model_copy(update=stored.model.model_dump(include={"backbone_weights"}))
    original = config.model_copy(update={"model": model, "initial": stored.initial})
    if original != config:
        _log.warning(
            "This run has begun already, so --backbone_weights and --initial_checkpoint are not "
            "read. To start from other weights, use another --model_dir."
        )
    return original


def _stored_config(config: RecipeConfig, checkpoint: Checkpoint) -> RecipeConfig:
    """Through the schema, so that a setting which is newer than the run counts as its default."""
    return type(config).model_validate(checkpoint.settings)


def changed_settings(
    checkpoint: Checkpoint, config: RecipeConfig, class_names: Sequence[str], steps_per_epoch: int
) -> dict[str, str]:
    """Describes each setting that differs from the checkpoint's, or refuses if one must not."""
    before, now = flatten(_stored_config(config, checkpoint).stored()), flatten(config.stored())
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
