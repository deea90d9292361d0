"""What a recipe does apart from training, the same for every task."""

import functools
from collections.abc import Callable
from typing import Any

from zoo.config.resolving import Config
from zoo.evaluation.protocol import Evaluator
from zoo.runs.commands.evaluate import evaluate
from zoo.runs.commands.export import export
from zoo.runs.commands.predict import create_predictor, predict
from zoo.runs.imports import import_modules
from zoo.training.check_data import BuildModel, check_data
from zoo.training.continuous_eval import continuous_eval
from zoo.training.run import MakeBatches

__all__ = ["dispatch"]


def dispatch(
    config: Config,
    train: Callable[[Config], object],
    build_model: BuildModel,
    make_batches: MakeBatches,
    make_evaluator: Callable[[Config, Any], Evaluator],
    make_predictor: Callable[[Config, Any], Any] = create_predictor,
) -> None:
    """Does what `--mode` asks for, with a recipe's own functions."""
    import_modules(config.model)
    match config.mode:
        case "train_and_eval" | "train":
            train(config)
        case "check_data":
            check_data(config, build_model, make_batches)
        case "eval":
            evaluate(config, functools.partial(make_evaluator, config))
        case "continuous_eval":
            continuous_eval(config, functools.partial(make_evaluator, config))
        case "predict":
            predict(config, functools.partial(make_predictor, config))
        case "export":
            export(config, functools.partial(make_predictor, config))
