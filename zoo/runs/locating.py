"""The config of a command on a trained model: a run, a `.keras` file or a pretrained name."""

import dataclasses
from pathlib import Path
from typing import Any

from zoo import models, remote, tasks
from zoo.config import RecipeConfig, yaml_files
from zoo.config.command_line import check_paths
from zoo.config.dotted import flatten, nest
from zoo.config.flags import Arguments
from zoo.config.folders import short_name
from zoo.config.resolving import given_settings, resolve_for_model, settings_of_run
from zoo.config.sections.model import ModelConfig
from zoo.config.tasks.base import BEST_F1
from zoo.config.trust import vetted_imports
from zoo.config.validation import validate
from zoo.errors import UserError, suggestion
from zoo.hub.catalogue import PRETRAINED
from zoo.models.registry import find
from zoo.runs.imports import import_modules
from zoo.runs.model_files import read_description
from zoo.tasks.task import of_model, warn_of_unused


def config_for(model: str, arguments: Arguments) -> RecipeConfig:
    """`arguments` name the mode. A pretrained name wins over a folder that is called the same.

    A run's code needs trust, and a detector predicts at its best thresholds unless given one.
    """
    arguments = dataclasses.replace(arguments, trust_code=bool(arguments.trust_code))
    if model not in PRETRAINED and (path := remote.pull(model)).is_dir():
        config = config_of_run(path, arguments)
    else:
        config = _config_of_model(model, arguments)
    if config.mode != "predict" or not tasks.of(config).finds_thresholds:
        return config
    in_file = flatten(yaml_files.read(remote.local(arguments.config))) if arguments.config else {}
    floor = (in_file | given_settings(arguments)).get("inference.score_threshold")
    if config.threshold is not None:
        warn_of_unused({"inference.score_threshold": floor}, "--threshold takes its place.")
    elif floor is None:
        return config.model_copy(update={"threshold": BEST_F1})
    return config


def for_mode(config: RecipeConfig, arguments: Arguments) -> RecipeConfig:
    """The config of another command on the same model."""
    settings = config.model_dump(mode="json", exclude_unset=True, exclude={"threshold"})
    if (record := PRETRAINED.get(str(config.checkpoint))) and arguments.flags["mode"] == "eval":
        settings = nest(flatten(settings) | dict(record.scoring))
    other = resolve_for_model(type(config), settings, arguments, config.output.model_dir)
    check_paths(other)
    return other


def _config_of_model(model: str, arguments: Arguments) -> RecipeConfig:
    path = remote.local(model)
    if arguments.flags.get("checkpoint"):
        raise UserError(f"{model} is no run, and so has no checkpoints. Leave that out.")

    if record := PRETRAINED.get(model):
        name, config = record.model, dict(record.config)
    elif path.is_file():
        name, config = read_description(path)
        model = str(path.absolute())
    else:
        advice = suggestion(model, PRETRAINED)
        raise UserError(f"{model} is no run, no .keras file and no pretrained model. {advice}")

    imports = flatten(nest(dict(arguments.sets))).get("model.imports", [])
    import_modules(validate(ModelConfig, {"name": name, "imports": imports}))
    if name == models.SAM.__name__:
        raise UserError(
            f"{name} answers prompts. To outline boxes, use `zoo label` or a detector with --set "
            "inference.masks=sam_vit_base; in Python, `zoo.load`."
        )
    if name not in models.list_models() or (task := of_model(find(name))) is None:
        raise UserError(
            f"{model} holds a {name}, which is no task's model. Open it with "
            "keras.saving.load_model, or name the module that registers it in model.imports."
        )
    settings: dict[str, Any] = {"model.name": name, "checkpoint": model, "data.dataset": "demo"}
    settings |= task.settings_of(config)
    if record and arguments.flags["mode"] == "eval":
        settings |= record.scoring
    flags = {key: each for key, each in arguments.flags.items() if key != "checkpoint"}
    arguments = dataclasses.replace(arguments, flags=flags)
    folder = Path("runs", short_name(model))
    while (folder / "config.yaml").exists():  # A run that happens to have its name.
        folder = folder.with_name(f"{folder.name}-outputs")
    return resolve_for_model(task.config, nest(settings), arguments, folder)


def is_prompted(model: str) -> bool:
    """Whether that pretrained name or file is a SAM, which belongs to no task."""
    record, path = PRETRAINED.get(model), remote.pull(model)
    kind = record.model if record else path.is_file() and read_description(path)[0]
    return kind == models.SAM.__name__


def config_of_run(model_dir: Path, arguments: Arguments) -> RecipeConfig:
    """It imports the run's `model.imports`, if those are trusted."""
    if not (path := model_dir / "config.yaml").is_file():
        raise UserError(f"There is no {path}. Name the folder of a run.")
    stored = yaml_files.read(path)
    if not (isinstance(stored, dict) and "recipe" in stored):
        raise UserError(f"{path} is not the config of a run. Name the folder of one.")
    name, imports = str(stored["recipe"]), vetted_imports(stored, model_dir, arguments)
    if name not in tasks.list_tasks():  # Its own modules may add the task.
        import_modules(validate(ModelConfig, {"name": name, "imports": imports}))
    schema = tasks.find(name).config
    config = resolve_for_model(schema, settings_of_run(path, schema), arguments, model_dir)
    import_modules(config.model)
    return config
