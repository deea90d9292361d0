"""Trains with a task's own recipe, from Python."""

import importlib
from types import ModuleType

from zoo import console
from zoo.config import RecipeConfig
from zoo.config.command_line import check_paths
from zoo.config.flags import Arguments
from zoo.errors import UserError
from zoo.tasks import Task


def script_of(task: Task) -> ModuleType:
    """Imports the task's recipe, which has a `command_line` and a `train`."""
    if (name := vars(type(task)).get("script")) is None:  # Its base's is another's.
        raise UserError(
            f"The task {task.name} has no recipe to train with. Name one as its `script`."
        )
    return importlib.import_module(name)


def run_script(task: Task, arguments: Arguments) -> RecipeConfig:
    """Does what `zoo <task>` does with those arguments, and returns the config that they gave."""
    script = script_of(task)
    config = script.command_line.resolve(arguments)
    check_paths(config)
    with console.showing_log(config.logging.level):
        script.train(config)
    return config
