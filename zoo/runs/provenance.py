"""What was scored, and how: recorded with every score."""

from typing import Any

from zoo.config import RecipeConfig
from zoo.config.dotted import flatten
from zoo.config.resolving import settings_of_run

_BEAR_ON_SCORES = (
    *("data.", "inference.", "devices.mixed_precision", "devices.dtype"),
    *("evaluation.max_images", "evaluation.feature", "evaluation.class_map"),
)
_OF_TRAINING_ALONE = ("data.extra_train", "data.exclude_val", "data.buckets")
_WHICH = (
    "data.dir",
    "data.dataset",
    "data.images",
    "data.labels",
    "data.val_split",
    "data.class_names",
    "checkpoint",
)


def provenance(config: RecipeConfig, checkpoint: str) -> dict[str, Any]:
    """Its "changed" holds what differs from the run's own evaluation, if there is a run."""
    settings = _settings(config)
    return {
        "data": str(config.data.dir or config.data.dataset),
        "split": config.data.val_split,
        "checkpoint": checkpoint,
        "settings": {key: each for key, each in settings.items() if key not in _WHICH},
        "changed": _changed(config, settings),
    }


def is_trial(changed: dict[str, Any]) -> bool:
    """Of other settings, and not just of other data or another checkpoint."""
    return bool(changed.keys() - _WHICH)


def is_as_trained(changed: dict[str, Any]) -> bool:
    """Of the run's own data and settings, whichever checkpoint."""
    return changed.keys() <= {"checkpoint"}


def _changed(config: RecipeConfig, settings: dict[str, Any]) -> dict[str, Any]:
    path = config.output.model_dir / "config.yaml"
    if config.mode not in ("eval", "continuous_eval") or not path.is_file():
        return {}
    own = _settings(type(config).model_validate(settings_of_run(path, type(config))))
    changed = {key: each for key, each in settings.items() if each != own.get(key)}
    is_best = config.checkpoint in (None, "best")
    return changed | ({} if is_best else {"checkpoint": config.checkpoint})


def _settings(config: RecipeConfig) -> dict[str, Any]:
    return {
        key: each
        for key, each in flatten(config.stored()).items()
        if key.startswith(_BEAR_ON_SCORES) and key not in _OF_TRAINING_ALONE
    }
