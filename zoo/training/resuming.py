"""Decides whether today's settings may continue a stored run."""

from collections.abc import Sequence

from zoo.config import RecipeConfig
from zoo.config.flags import label
from zoo.config.resolving import flatten
from zoo.errors import UserError
from zoo.training.checkpoints import Checkpoint

# A change here would not fit the stored weights, optimizer state or place in the data.
_FIXED = (
    *("model.", "seed", "train.batch_size", "steps per epoch", "classes"),
    *("optimizer.name", "optimizer.accumulation_steps"),
)
_ONLY_FOR_A_FRESH_START = ("model.backbone_weights", "initial.", "output.model_dir")


def changed_settings(
    checkpoint: Checkpoint, config: RecipeConfig, class_names: Sequence[str], steps_per_epoch: int
) -> dict[str, str]:
    """Describes each setting that differs from the checkpoint's, or refuses if one must not."""
    # Through the schema, so that a setting which is newer than the run counts as its default.
    before = flatten(type(config).model_validate(checkpoint.settings).stored())
    now = flatten(config.stored())
    before |= {"classes": checkpoint.class_names, "steps per epoch": checkpoint.steps_per_epoch}
    now |= {"classes": list(class_names), "steps per epoch": steps_per_epoch}
    changes = {
        key: f"{label(key)} was {before.get(key)}, and is now {now.get(key)}"
        for key in {**before, **now}
        if before.get(key) != now.get(key) and not key.startswith(_ONLY_FOR_A_FRESH_START)
    }
    if refused := [text for key, text in changes.items() if key.startswith(_FIXED)]:
        run = config.output.model_dir
        raise UserError(
            "\n  ".join([f"The run in {run} cannot continue with these changes:", *refused])
            + f"\nContinue it with --config={run / 'config.yaml'}, or start anew in another "
            "--model_dir (--initial_checkpoint keeps the weights)."
        )
    return changes
