"""Records what was scored, and how, with every score."""

from typing import Any

from zoo.config import InferenceConfig, RecipeConfig
from zoo.config.config_files import read_run_config
from zoo.config.dotted import Settings, flatten
from zoo.config.flags import Arguments

_BEAR_ON_SCORES = (
    *("data.", "inference.", "devices.mixed_precision", "devices.dtype"),
    *("evaluation.max_images", "evaluation.feature", "evaluation.class_map"),
)
_OF_TRAINING_ALONE = ("data.extra_train", "data.exclude_val", "data.buckets")
_WHICH_DATA = (
    *("data.dir", "data.dataset", "data.images", "data.labels"),
    *("data.val_split", "data.class_names"),
)


def provenance(config: InferenceConfig, checkpoint: str, fingerprint: str | None) -> dict[str, Any]:
    """Describes an evaluation. Its "changed" is what `changed_settings` returns.

    Args:
        fingerprint: A hash of the validation images and labels.
    """
    return {
        "data": str(
            config.data.dir or config.data.dataset or ", ".join(map(str, config.unlabelled))
        ),
        "split": config.data.val_split,
        "fingerprint": fingerprint,
        "checkpoint": checkpoint,
        "settings": {k: v for k, v in _settings(config).items() if k not in _WHICH_DATA},
        "changed": changed_settings(config),
    }


def changed_settings(config: InferenceConfig) -> Settings:
    """Returns the dotted settings in which an evaluation differs from its run's own."""
    if not isinstance(config, RecipeConfig) or config.mode not in ("eval", "continuous_eval"):
        return {}
    # These settings are only compared. None of their imports is run, so they need no trust.
    arguments = Arguments(None, {}, [], trust_code=True)
    stored = read_run_config(config.run_dir, config.recipe, arguments)
    own = _settings(type(config).model_validate(stored))
    changed = {key: value for key, value in _settings(config).items() if value != own.get(key)}
    if config.mode == "eval" and isinstance(config.threshold, float):
        changed["threshold"] = config.threshold
    is_best = config.checkpoint in (None, "best")
    return changed | ({} if is_best else {"checkpoint": config.checkpoint})


def is_other_data(changed: Settings) -> bool:
    """Returns whether these changes name other images or labels than the run's own."""
    return not changed.keys().isdisjoint(_WHICH_DATA)


def is_as_trained(changed: Settings) -> bool:
    """Returns whether the data and settings are the run's own, whichever the checkpoint."""
    return changed.keys() <= {"checkpoint"}


def _settings(config: InferenceConfig) -> Settings:
    return {
        key: value
        for key, value in flatten(config.stored()).items()
        if key.startswith(_BEAR_ON_SCORES) and key not in _OF_TRAINING_ALONE
    }
