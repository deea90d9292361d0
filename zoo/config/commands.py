"""Resolves the config of a command on a trained model: the user's arguments over its settings."""

import logging
from collections.abc import Iterable
from typing import TypeVar

from zoo import remote
from zoo.config.config_files import is_run_config, without_machine
from zoo.config.dotted import Settings, flatten, merge_all, nest
from zoo.config.flags import Arguments, label
from zoo.config.presets import with_per_model
from zoo.config.tasks.base import InferenceConfig, RecipeConfig
from zoo.config.validation import validate
from zoo.errors import UserError

_log = logging.getLogger(__name__)

Config = TypeVar("Config", bound=InferenceConfig)

_ALWAYS_READ = ("mode", "output.model_dir", "logging.level", "model.imports")
_GPUS = ("devices.num_gpus", "devices.gpu_devices", "devices.memory_growth", "devices.grappler")
_INFERENCE = (
    *("data.image_size", "data.max_objects", "data.divisor", "data.bands", "data.value_range"),
    *("data.tile_", "inference."),
)
_PREDICTING = (*_GPUS, "devices.mixed_precision", "devices.dtype", *_INFERENCE)
_SCORING = (*_PREDICTING, "devices.strategy", "devices.tpu", "devices.cpu_replicas", "data.")
_EXPORTING = (
    *(*_GPUS, *_INFERENCE, "checkpoint", "input", "output_dir"),
    *("prediction.tile_", "prediction.reverse"),
    *("data.", "evaluation.max_images"),  # To calibrate and to score on.
)
SETTINGS_BY_MODE = {
    "check_data": (
        *_GPUS,
        "data.",
        "model.",
        "augment.",
        "teacher.",
        "cache.views",
        "seed",
        "train.batch_size",
    ),
    "eval": (
        *_SCORING,
        "checkpoint",
        "threshold",
        "output_dir",
        "evaluation.max_images",
        "evaluation.feature",
        "evaluation.class_map",
    ),
    "continuous_eval": (
        *_SCORING,
        "evaluation.max_images",
        "evaluation.feature",
        "evaluation.class_map",
        "evaluation.timeout",
        "output.",
        "train.epochs",
    ),
    "predict": (
        *_PREDICTING,
        "threshold",
        "label_format",
        "checkpoint",
        "input",
        "output_dir",
        "prediction.",
    ),
    "export": (*_EXPORTING, "export", "threshold"),
    "benchmark": (*_EXPORTING, "export.input_size", "benchmark."),
}
"""The beginnings of the dotted settings that each mode reads, apart from training."""
_FIXED_BY_THE_RUN = {"model.name", "model.backbone", "data.reverse"}


def resolve_command(
    schema: type[Config], stored: Settings, from_file: Settings, arguments: Arguments
) -> Config:
    """Layers `--config` and the arguments over the settings that are `stored` with a model.

    Args:
        from_file: The settings in the file of `--config`.
    """
    # A run's whole config repeats its threshold, and so does not choose one.
    chosen = ({} if is_run_config(from_file) else flatten(from_file)) | arguments.given
    before = validate(schema, stored)
    if is_run_config(from_file):
        from_file = without_machine(from_file)
    elif isinstance(before, RecipeConfig):
        from_file = with_per_model(type(before), from_file, before.model.name)
    place = nest({"output.model_dir": before.run_dir}) if before.run_dir else {}
    config = validate(schema, merge_all([stored, from_file, *arguments.layers, place]))

    given = flatten(from_file) | arguments.flags | dict(arguments.sets)
    _check_changes(before, config, given)
    return _with_threshold(config, chosen)


def warn_of_unread(mode: str, settings: Iterable[str]) -> None:
    """Says that the mode does not use those dotted settings, if there are any."""
    if labels := ", ".join(map(label, settings)):
        _log.warning("--mode=%s does not use %s.", mode, labels)


def _check_changes(before: InferenceConfig, config: InferenceConfig, given: Settings) -> None:
    stored, prefixes = flatten(before.model_dump()), tuple(f"{key}." for key in given)
    changed = {
        key: value
        for key, value in flatten(config.model_dump()).items()
        if f"{key}.".startswith(prefixes) and value != stored.get(key)
    }
    if config.run_dir and config.mode != "check_data":
        for key in _FIXED_BY_THE_RUN.intersection(changed):
            raise UserError(
                f"The run in {config.run_dir} has {label(key)} {stored[key]}, not "
                f"{changed[key]}. Leave that out, or check --model_dir."
            )
    folder = changed.get("data.dir") if config.mode in ("export", "benchmark") else None
    if folder and not (remote.url_of(folder) or folder.exists()):  # A stored one may have moved.
        raise UserError(f"{folder} does not exist. Check --data_dir.")
    read = _ALWAYS_READ + SETTINGS_BY_MODE[config.mode]
    warn_of_unread(config.mode, [key for key in changed if not key.startswith(read)])


def _with_threshold(config: Config, chosen: Settings) -> Config:
    """Lets the task's `threshold_setting` replace the model's thresholds, as `--threshold` does."""
    setting = config.threshold_setting
    if setting not in chosen or config.mode not in ("predict", "export"):
        return config
    if "threshold" in chosen:
        _log.warning("Not used: %s. --threshold takes its place.", setting)
        return config
    return config.model_copy(update={"threshold": flatten(config.model_dump())[setting]})
