"""Layers a preset, `--config`, flags and `--set` into one config."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from zoo import files, remote
from zoo.config.auto import AutoRequest
from zoo.config.dotted import Settings, flatten, merge, merge_all, nest
from zoo.config.flags import Arguments, label
from zoo.config.folders import default_folder, folder_name
from zoo.config.presets import base_settings, with_per_model
from zoo.config.relocation import at_its_own_place, moved_to
from zoo.config.tasks.base import RecipeConfig
from zoo.config.trust import vetted_imports
from zoo.config.validation import validate
from zoo.config.yaml_files import read_settings
from zoo.errors import UserError, suggestion

_log = logging.getLogger(__name__)

Config = TypeVar("Config", bound=RecipeConfig)

_ALWAYS_READ = ("mode", "output.model_dir", "logging.level", "model.imports")
_GPUS = ("devices.num_gpus", "devices.gpu_devices", "devices.memory_growth", "devices.grappler")
_INFERENCE = (
    *("data.image_size", "data.max_objects", "data.divisor", "data.bands", "data.value_range"),
    "inference.",
)
_PREDICTING = (*_GPUS, "devices.mixed_precision", "devices.dtype", *_INFERENCE)
_OF_PREDICTIONS = ("threshold", "label_format")
_TRIED = ("checkpoint", "data.image_size", "data.val_split", "inference.")
_SCORING = (*_PREDICTING, "devices.strategy", "devices.tpu", "devices.cpu_replicas", "data.")
_READ_OUTSIDE_TRAINING = {
    "check_data": (
        *_GPUS,
        "data.",
        "model.",
        "augment.",
        "cache.views",
        "seed",
        "train.batch_size",
    ),
    "eval": (
        *_SCORING,
        "checkpoint",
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
    "predict": (*_PREDICTING, *_OF_PREDICTIONS, "checkpoint", "input", "output_dir", "prediction."),
    "export": (
        *_GPUS,
        *_INFERENCE,
        "checkpoint",
        "export",
        "input",
        "output_dir",
        "prediction.reverse",
    ),
}
_NOT_READ_IN_TRAINING = (
    *("input", "output_dir", "export_format", "evaluation.class_map"),
    *_OF_PREDICTIONS,
)


def resolve(schema: type[Config], presets: Mapping[str, Path], arguments: Arguments) -> Config:
    if arguments.config == "auto" and "auto" not in presets:
        return _resolve_auto(schema, presets, arguments)
    layers, given = _layers(arguments)
    own = _settings_of_file(schema.recipe, presets, arguments)
    if "versions" in own:
        own = at_its_own_place(own, remote.local(str(arguments.config)), given_settings(arguments))
    base = base_settings(schema, presets, arguments.config, own, layers)
    config = _build(schema, [base, *layers])
    if config.mode in ("train", "train_and_eval"):
        if flatten(base).get("data.dataset") == "voc_trainaug" and config.data.dir:
            _log.warning(
                "--data_dir replaces trainaug: this run reads that folder's list %r. "
                "data.train_split names another, and data.extra_train adds SBD.",
                config.data.train_split,
            )
        _warn_of_unread(config, [key for key in given if key.startswith(_NOT_READ_IN_TRAINING)])
        return config

    if config.mode == "check_data":
        return _for_command(schema, base, {}, arguments, config.output.model_dir)
    own = (
        _without_machine(own)
        if "versions" in own
        else with_per_model(schema, own, config.model.name)
    )
    of_run, model_dir = _await_run(config, schema), config.output.model_dir
    if "model.imports" not in flatten(own):
        vetted_imports(of_run, model_dir, arguments)
    return _for_command(schema, of_run, own, arguments, model_dir)


def resolve_for_model(
    schema: type[Config], of_model: Settings, arguments: Arguments, model_dir: Path
) -> Config:
    """For a command on a trained model, which brings the settings `of_model`."""
    own = _without_machine(_settings_of_file(schema.recipe, {}, arguments))
    own = with_per_model(schema, own, str(flatten(of_model).get("model.name")))
    return _for_command(schema, of_model, own, arguments, model_dir)


def given_settings(arguments: Arguments) -> Settings:
    """Those of the flags and of `--set`, by dotted key."""
    return flatten(merge_all(_layers(arguments)[0]))


def _layers(arguments: Arguments) -> tuple[list[Settings], Settings]:
    """The flags and each `--set` as sections, and all of them by dotted key."""
    layers = [nest(arguments.flags), *(nest({key: value}) for key, value in arguments.sets)]
    return layers, arguments.flags | dict(arguments.sets)


def _resolve_auto(
    schema: type[Config], presets: Mapping[str, Path], arguments: Arguments
) -> Config:
    """A run that has begun keeps its choice. A new one is checked now, and chosen for later."""
    given = given_settings(arguments)
    data = given if "data.dir" in given else {"data.dataset": "demo"} | given
    model_dir = given.get("output.model_dir") or default_folder(schema.recipe, "auto", data)
    arguments = replace(arguments, flags=arguments.flags | {"output.model_dir": model_dir})
    run = remote.pull(str(model_dir))
    if (run / "config.yaml").is_file() and _has_steps(run):
        return resolve(schema, presets, replace(arguments, config=str(run / "config.yaml")))
    if "initial.checkpoint" in given and "model.name" not in given:
        raise UserError(
            "--config=auto would choose another model than --initial_checkpoint holds. Give that "
            "run's config.yaml as --config, with another --model_dir."
        )
    # A class map is valid only once there is a checkpoint.
    sets = [(key, each) for key, each in arguments.sets if not key.startswith("initial.class_map")]
    config = resolve(schema, presets, replace(arguments, config="finetune", sets=sets))
    return config.awaiting_auto(AutoRequest(presets, arguments))


def resolve_choice(
    schema: type[Config], request: AutoRequest, preset: str, chosen: Settings
) -> Config:
    """Layers the preset and the dotted settings that `auto` has chosen under the user's own."""
    arguments = request.arguments
    if read := _READ_OUTSIDE_TRAINING.get(given_settings(arguments).get("mode", "")):
        chosen = {key: each for key, each in chosen.items() if key.startswith(read)}
    arguments = replace(arguments, config=preset, flags=chosen | arguments.flags)
    return resolve(schema, request.presets, arguments)


def _has_steps(run: Path) -> bool:
    names = (path.stem for path in (run / "checkpoints").glob("[!.]*.npz"))
    return any(re.search("[1-9]", name) for name in names)


def _for_command(
    schema: type[Config], base: Settings, own: Settings, arguments: Arguments, model_dir: Path
) -> Config:
    """Outside training: `own` and the arguments on top of `base`, with a word on what is unread."""
    layers, given = _layers(arguments)
    layers, given = [own, *layers], flatten(own) | given
    stored = flatten(_build(schema, [base]).model_dump())
    config = _build(schema, [base, *layers, nest({"output.model_dir": model_dir})])
    prefixes = tuple(f"{key}." for key in given)
    changed = [
        key
        for key, value in flatten(config.model_dump()).items()
        if f"{key}.".startswith(prefixes) and value != stored.get(key)
    ]
    if config.mode != "check_data":
        for key in {"model.name", "model.backbone", "data.reverse"}.intersection(changed):
            raise UserError(
                f"The run in {config.output.model_dir} has {label(key)} {stored[key]}, not "
                f"{flatten(config.stored())[key]}. Leave that out, or check --model_dir."
            )
    read = _ALWAYS_READ + _READ_OUTSIDE_TRAINING[config.mode]
    _warn_of_unread(config, [key for key in changed if not key.startswith(read)])
    return config


def _settings_of_file(recipe: str, presets: Mapping[str, Path], arguments: Arguments) -> Settings:
    if (choice := arguments.config) is None or choice in presets:
        return {}
    if not (path := remote.pull(choice)).is_file():
        advice = suggestion(choice, presets)
        raise UserError(f"--config={path} is neither a file nor a preset. {advice}")
    if "versions" in (settings := read_settings(path, recipe)):  # A run wrote it.
        vetted_imports(settings, path.parent, arguments)
    return settings


def _await_run(config: RecipeConfig, schema: type[Config]) -> Settings:
    path = config.output.model_dir / "config.yaml"
    if config.mode == "continuous_eval":
        files.wait_for(lambda: remote.pull(path).exists(), config.evaluation.timeout_seconds)
    remote.pull(config.output.model_dir)
    if not path.is_file():
        raise UserError(
            f"--mode={config.mode} needs a run, and there is no {path}. "
            "Train first, or point --model_dir at a run."
        )
    return settings_of_run(path, schema)


def settings_of_run(path: Path, schema: type[Config]) -> Settings:
    return _without_machine(moved_to(read_settings(path, schema.recipe), path.parent))


def _without_machine(of_run: Settings) -> Settings:
    """What trained on a cluster may predict on a laptop."""
    return {key: value for key, value in of_run.items() if key not in ("versions", "devices")}


def _warn_of_unread(config: RecipeConfig, keys: list[str]) -> None:
    if keys:
        _log.warning("--mode=%s does not use %s.", config.mode, ", ".join(map(label, keys)))


def _build(schema: type[Config], layers: list[Settings]) -> Config:
    settings = merge_all(layers)
    flat = flatten(settings)
    if flat.get("output.model_dir") is None and isinstance(settings.get("output", {}), dict):
        model_dir = default_folder(schema.recipe, flat.get("model.name"), flat)
        settings = merge(settings, {"output": {"model_dir": model_dir}})
    return validate(schema, settings)


def for_scoring(model: str, arguments: Arguments, *, is_run: bool) -> Arguments:
    """As `zoo eval` scores: into a folder of its own, and matching other data's classes by name."""
    given = given_settings(arguments)
    defaults: Settings = {"mode": "eval", "output_dir": Path("runs", f"eval-{model}")}
    if given.get("data.dir") or given.get("data.dataset") or arguments.config:
        defaults |= {"output_dir": default_folder("eval", model, given), "evaluation.class_map": {}}
    elif not is_run:
        raise UserError("Scoring this model needs --data_dir, a folder of labelled images.")
    tried = {key: each for key, each in given.items() if key.startswith(_TRIED)}
    if tried:
        defaults["output_dir"] /= folder_name(tried)
    return replace(arguments, flags=defaults | arguments.flags)
