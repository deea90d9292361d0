"""Finds the task and the settings of a run, a `.keras` file or a pretrained name."""

from pathlib import Path

from zoo import models, remote, tasks
from zoo.config import InferenceConfig, yaml_files
from zoo.config.commands import resolve_command
from zoo.config.config_files import read_config_flag, read_run_config
from zoo.config.dotted import Settings, flatten, merge, merge_all, nest
from zoo.config.flags import Arguments
from zoo.config.folders import default_folder, folder_name, short_name
from zoo.config.sections.model import Imports
from zoo.config.streams import without_secrets
from zoo.config.tasks.base import PREDICTION_SETTINGS
from zoo.config.validation import validate
from zoo.errors import UserError, suggestion
from zoo.hub.catalogue import PRETRAINED, reads_words
from zoo.models.registry import find
from zoo.runs.directory import RunDirectory
from zoo.runs.imports import import_modules
from zoo.runs.model_files import read_description
from zoo.tasks.task import Task, of_model

_CHANGE_SCORES = ("data.image_size", "data.val_split", "inference.", "threshold")


def locate(model: str, arguments: Arguments) -> tuple[Task, InferenceConfig]:
    """Returns the model's task, and its settings with the `arguments`, which name a mode.

    It imports the model's own code, if that is trusted. A pretrained name wins over a folder.
    """
    is_run = model not in PRETRAINED and remote.pull(model).is_dir()
    task, stored = (_of_run if is_run else _of_model)(model, arguments)
    if (names := arguments.flags.get("data.class_names")) and arguments.flags["mode"] != "eval":
        if not reads_words(model):
            raise UserError(f"{model} has its own classes. --class_names is for siglip2_base.")
        stored = merge(stored, nest({"data.class_names": names}))
    schema = task.config if is_run and task.config else task.inference_config
    config = _resolve(schema, stored, arguments)
    import_modules(config.model)
    return task, config


def with_arguments(config: InferenceConfig, arguments: Arguments) -> InferenceConfig:
    """Returns the config of another command on the same model."""
    return _resolve(type(config), config.model_dump(mode="json", exclude_unset=True), arguments)


def _resolve(
    schema: type[InferenceConfig], stored: Settings, arguments: Arguments
) -> InferenceConfig:
    from_file = read_config_flag(getattr(schema, "recipe", None), (), arguments)
    given, name = flatten(merge_all([from_file, *arguments.layers])), str(stored.get("checkpoint"))
    is_unfiltered = given["mode"] == "export" and given.get("export.apply_thresholds") is False
    if (given["mode"] in ("eval", "benchmark") or is_unfiltered) and (
        pretrained := PRETRAINED.get(name)
    ):
        stored = merge(stored, nest(pretrained.scoring))
    if given["mode"] == "eval" and "output" not in stored:  # It has no run to keep its scores in.
        folder = default_folder("eval", short_name(name), given)
        changes = {key: value for key, value in given.items() if key.startswith(_CHANGE_SCORES)}
        stored = stored | {"output_dir": folder / folder_name(changes) if changes else folder}
    return resolve_command(schema, stored, from_file, arguments)


def _of_run(name: str, arguments: Arguments) -> tuple[Task, Settings]:
    run_dir = remote.local(name).absolute()
    if not (path := run_dir / "config.yaml").is_file():
        raise UserError(f"There is no {path}. Name the folder of a run.")
    if not (isinstance(document := yaml_files.read(path), dict) and "recipe" in document):
        raise UserError(f"{path} is not the config of a run. Name the folder of one.")
    stored = read_run_config(run_dir, None, arguments)
    _import_named(stored, arguments)  # They may register the task.
    return tasks.find(str(document["recipe"])), stored


def _of_model(name: str, arguments: Arguments) -> tuple[Task, Settings]:
    if arguments.flags.get("checkpoint"):
        raise UserError(f"{name} is not a run, and so has no checkpoints. Leave --checkpoint out.")
    if pretrained := PRETRAINED.get(name):
        class_name, model_config = pretrained.model, dict(pretrained.config)
    elif (path := remote.local(name)).is_file():
        class_name, model_config = read_description(path)
        model_config.setdefault("prediction_settings", _settings_beside(path))
        name = str(path.absolute())
    else:
        shown = without_secrets(name) if "@" in name else name
        advice = suggestion(name, PRETRAINED)
        raise UserError(f"{shown} is not a run, a .keras file or a pretrained model. {advice}")

    _import_named(read_config_flag(None, (), arguments), arguments)
    if class_name not in models.list_models() or (task := of_model(find(class_name))) is None:
        raise UserError(
            f"{name} holds a {class_name}, which is no task's model. Open it with "
            "keras.saving.load_model, or name the module that registers it in model.imports."
        )
    return task, nest({"checkpoint": name, **task.settings_of(model_config)})


def _settings_beside(path: Path) -> Settings:
    """Reads the `prediction_settings` of a run's own model, whose file lacks them in 0.1.0."""
    run = RunDirectory(path.parent)
    if path not in (run.best_model, run.last_model) or not run.has_config():
        return {}
    stored = flatten(yaml_files.read(run.config))
    return {key: each for key, each in stored.items() if key.startswith(PREDICTION_SETTINGS)}


def _import_named(settings: Settings, arguments: Arguments) -> None:
    imports = (flatten(settings) | arguments.given).get("model.imports", [])
    import_modules(validate(Imports, {"imports": imports}))
