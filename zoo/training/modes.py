"""Sends a recipe's `--mode` to the code that serves it, which is the same for every task."""

from collections.abc import Callable

from zoo import tasks
from zoo.config.resolving import Config
from zoo.runs.commands import run_command
from zoo.runs.imports import import_modules
from zoo.runs.scoring import MakeEvaluator
from zoo.training.check_data import BuildModel, check_data
from zoo.training.continuous_eval import continuous_eval
from zoo.training.run import MakeBatches

__all__ = ["dispatch"]


def dispatch(
    config: Config,
    train: Callable[[Config], object],
    build_model: BuildModel,
    make_batches: MakeBatches,
    make_evaluator: MakeEvaluator,
) -> None:
    """Does what `--mode` asks for, with a recipe's own functions."""
    import_modules(config.model)
    match config.mode:
        case "train_and_eval" | "train":
            train(config)
        case "check_data":
            check_data(config, build_model, make_batches)
        case "continuous_eval":
            continuous_eval(config, make_evaluator)
        case _:
            run_command(tasks.of(config), config, make_evaluator)
