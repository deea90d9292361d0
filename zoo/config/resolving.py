"""Resolves a recipe's config: a preset, then `--config`, then the flags, and then `--set`."""

import functools
import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from zoo import files, remote
from zoo.config.commands import SETTINGS_BY_MODE, resolve_command, warn_of_unread
from zoo.config.config_files import is_run_config, read_config_flag, read_run_config
from zoo.config.dotted import Settings, flatten, merge, merge_all, nest
from zoo.config.flags import Arguments
from zoo.config.folders import default_folder
from zoo.config.presets import base_settings, default_data
from zoo.config.relocation import relocate
from zoo.config.sections.runtime import EvaluationConfig
from zoo.config.sections.training import OutputConfig
from zoo.config.sections.types import Section
from zoo.config.tasks.base import AutoRequest, RecipeConfig
from zoo.config.validation import validate
from zoo.errors import UserError

_log = logging.getLogger(__name__)

Config = TypeVar("Config", bound=RecipeConfig)

_REALTIME = ("realtime", "realtime_large")
_MODES_ON_A_RUN = ("eval", "continuous_eval", "predict", "export", "benchmark")
_NOT_READ_IN_TRAINING = (
    *("input", "output_dir", "export_format", "evaluation.class_map"),
    *("threshold", "label_format", "benchmark."),
)


def resolve(
    schema: type[Config],
    presets: Mapping[str, Path],
    arguments: Arguments,
    chosen: Settings | None = None,
) -> Config:
    """Returns the config of a new run, or for the other modes that of the run in `--model_dir`.

    Args:
        chosen: Dotted settings of `--config=auto`, which go just below the user's flags.
    """
    named = arguments.given
    arguments = replace(arguments, flags=(chosen or {}) | arguments.flags)
    if chosen is None and _is_fitted_to_data(arguments.config, presets):
        return _resolve_auto(schema, presets, arguments)
    from_file = read_config_flag(schema.recipe, presets, arguments)
    if is_run_config(from_file):
        path = remote.local(str(arguments.config))
        from_file = relocate(from_file, path, arguments.given)
    base = base_settings(schema, presets, arguments.config, from_file, arguments.layers)
    settings = _with_model_dir(schema, merge_all([base, *arguments.layers]))
    if settings.get("mode") in _MODES_ON_A_RUN:  # The run's settings replace the preset's.
        stored = read_run_config(_await_run(settings), schema.recipe, arguments)
        return resolve_command(schema, stored, from_file, arguments)

    config = validate(schema, settings).trusting(arguments.trust_code)
    if config.mode == "check_data":
        base = merge(base, nest({"output.model_dir": config.run_dir}))
        config = resolve_command(schema, base, {}, arguments)
        has_model = arguments.config or any(key.startswith(("model.", "initial.")) for key in named)
        return config if has_model else config.with_default_model()
    if flatten(base).get("data.dataset") == "voc_trainaug" and config.data.dir:
        _log.warning(
            "--data_dir replaces trainaug: this run reads that folder's list %r. "
            "data.train_split names another, and data.extra_train adds SBD.",
            config.data.train_split,
        )
    given = arguments.flags | dict(arguments.sets)
    warn_of_unread(config.mode, [key for key in given if key.startswith(_NOT_READ_IN_TRAINING)])
    if not is_run_config(from_file):  # A run has made its choice.
        own = flatten(from_file)
        if from_file.get("extends", "") is None:  # A preset's steps and sizes are only defaults.
            own = {key: own[key] for key in own.keys() & {"train.minutes"}}
        named |= own
    return config.awaiting_minutes(named) if named.get("train.minutes") else config


def _is_fitted_to_data(name: str | None, presets: Mapping[str, Path]) -> bool:
    return name in _REALTIME if name in presets else name == "auto"


def _resolve_auto(
    schema: type[Config], presets: Mapping[str, Path], arguments: Arguments
) -> Config:
    """Resumes with the stored choice, or else checks the arguments and leaves the choice open."""
    given = arguments.given
    data = given if "data.dir" in given else default_data(given) | given
    model_dir = given.get("output.model_dir") or default_folder(
        schema.recipe, arguments.config, data
    )
    arguments = replace(arguments, flags=arguments.flags | {"output.model_dir": model_dir})
    run = remote.pull(str(model_dir))
    anew = functools.partial(_awaiting_auto, schema, presets, arguments)
    if (run / "config.yaml").is_file() and _has_steps(run):
        stored = resolve(schema, presets, replace(arguments, config=str(run / "config.yaml")))
        return stored.resuming_auto(anew)
    return anew()


def _awaiting_auto(
    schema: type[Config], presets: Mapping[str, Path], arguments: Arguments
) -> Config:
    given, is_auto = arguments.given, arguments.config == "auto"
    if is_auto and "initial.checkpoint" in given and "model.name" not in given:
        raise UserError(
            "--config=auto would choose another model than --initial_checkpoint holds. Give that "
            "run's config.yaml as --config, with another --model_dir."
        )
    # A class map is valid only once there is a checkpoint.
    sets = [(key, each) for key, each in arguments.sets if not key.startswith("initial.class_map")]
    preset = "finetune" if is_auto else arguments.config
    config = resolve(schema, presets, replace(arguments, config=preset, sets=sets), chosen={})
    return config.awaiting_auto(AutoRequest(presets, arguments))


def resolve_choice(
    schema: type[Config], request: AutoRequest, preset: str, chosen: Settings
) -> Config:
    """Layers the preset and the dotted settings that `auto` has chosen under the user's own."""
    arguments = request.arguments
    if read := SETTINGS_BY_MODE.get(arguments.given.get("mode", "")):
        chosen = {key: each for key, each in chosen.items() if key.startswith(read)}
    return resolve(schema, request.presets, replace(arguments, config=preset), chosen)


def _has_steps(run: Path) -> bool:
    names = (path.stem for path in (run / "checkpoints").glob("[!.]*.npz"))
    return any(re.search("[1-9]", name) for name in names)


class _RunToOpen(Section):
    output: OutputConfig
    evaluation: EvaluationConfig = EvaluationConfig()


def _await_run(settings: Settings) -> Path:
    """Returns the run's folder. For `continuous_eval`, it first waits for the run to begin."""
    keys = "output.model_dir", "evaluation.timeout_seconds"
    wanted = validate(_RunToOpen, nest({k: v for k, v in flatten(settings).items() if k in keys}))
    path = wanted.output.model_dir / "config.yaml"
    if settings["mode"] == "continuous_eval":
        files.wait_for(lambda: remote.pull(path).exists(), wanted.evaluation.timeout_seconds)
    remote.pull(path.parent)
    if not path.is_file():
        raise UserError(
            f"--mode={settings['mode']} needs a run, and there is no {path}. "
            "Train first, or point --model_dir at a run."
        )
    return path.parent


def _with_model_dir(schema: type[RecipeConfig], settings: Settings) -> Settings:
    flat = flatten(settings)
    if flat.get("output.model_dir") is not None or not isinstance(settings.get("output", {}), dict):
        return settings
    model_dir = default_folder(schema.recipe, flat.get("model.name"), flat)
    return merge(settings, {"output": {"model_dir": model_dir}})
