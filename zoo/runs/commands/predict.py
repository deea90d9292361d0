"""`--mode=predict`: writes a run's answers for `--input`."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from zoo import remote, tasks
from zoo.config import RecipeConfig
from zoo.config.tasks.base import BEST_F1
from zoo.data.readers.images.decoding import Decoding
from zoo.data.writers.formats import FOLDER
from zoo.errors import UserError
from zoo.runs.devices import on_one_device
from zoo.runs.loading import load_model
from zoo.serving.results.base import NO_THRESHOLD

_log = logging.getLogger(__name__)

MakePredictor = Callable[[Any], Any]
TAKES_NO_INPUT = "This model samples from noise, and takes no --input. Leave it out."


def create_predictor(config: RecipeConfig, model: Any) -> Any:
    return tasks.of(config).predictor(config, model)


def predict(config: RecipeConfig, make_predictor: MakePredictor) -> None:
    devices = on_one_device(config.devices)
    _log.info("Devices: %s", devices.description)
    with devices.scope():
        model = load_model(config)
    predictor = at_threshold(make_predictor(model), config.threshold, config)
    if tasks.of(config).finds_thresholds:
        _log_threshold(predictor, config)
    write_predictions(predictor, model, config)


def at_threshold(predictor: Any, threshold: float | str | None, config: RecipeConfig) -> Any:
    """`threshold` is as the flag. A model that has no best one keeps its own."""
    task = tasks.of(config)
    if threshold is None:
        return predictor
    if not task.takes_images(predictor) or (threshold == BEST_F1 and not task.finds_thresholds):
        raise UserError(NO_THRESHOLD if threshold != BEST_F1 else f"{BEST_F1} is for detectors.")
    if threshold != BEST_F1:
        return predictor.at_threshold(threshold)
    found = predictor.model.thresholds
    return predictor.at_threshold(found) if found else predictor


def write_predictions(predictor: Any, model: Any, config: RecipeConfig) -> Path:
    """Returns the folder."""
    task, output_dir = (
        tasks.of(config),
        config.output_dir or config.output.model_dir / "predictions",
    )
    if task.takes_images(predictor) and config.input is None:
        raise UserError("Prediction needs --input: an image, a video or a folder.")
    if not task.takes_images(predictor) and config.input is not None:
        raise UserError(TAKES_NO_INPUT)
    labels = task.label_writer(model, config.label_format) if config.label_format else None
    predictor.decoding = Decoding.of(config.data)
    settings = f"{config.model_dump_json(exclude={'logging'})} {getattr(model, 'thresholds', '')}"
    count = task.write_predictions(predictor, config.input, output_dir, labels, settings)
    remote.push(output_dir)
    _log.info("Predicted %d images into %s", count, output_dir)
    if labels:
        _log.info("Model-labelled data set, to correct and train on: %s", output_dir / FOLDER)
    return output_dir


def _log_threshold(predictor: Any, config: RecipeConfig) -> None:
    best, used = predictor.model.thresholds, predictor.threshold
    if best and config.threshold == BEST_F1:
        own = sum(each is not None for each in best.per_class)
        others = f"; {own} classes have their own" if own else ""
        _log.info("Threshold: %g, of the best F1%s. --threshold sets another.", used, others)
    elif best:
        _log.info(
            "Threshold: %g. In evaluation, %g gave the best F1: --threshold=%s uses that.",
            *(used, best.overall, BEST_F1),
        )
    else:
        _log.info("Threshold: %g. --threshold sets another, and `zoo eval` finds the best.", used)
