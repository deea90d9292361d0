"""Predict, eval and export. `zoo <command>` and a recipe's `--mode` both come through here."""

import contextlib
import logging

from zoo.config import InferenceConfig
from zoo.runs.commands.evaluate import evaluate
from zoo.runs.commands.export import write_export
from zoo.runs.commands.predict import create_predictor, write_predictions
from zoo.runs.devices import on_one_device
from zoo.runs.scoring import MakeEvaluator
from zoo.runs.source import load_model
from zoo.tasks import Task

_log = logging.getLogger(__name__)


def run_command(task: Task, config: InferenceConfig, make_evaluator: MakeEvaluator) -> None:
    """Does what `config.mode` says with the model that the config names."""
    if config.mode == "eval":
        evaluate(task, config, make_evaluator)
        return
    devices, is_export = on_one_device(config.devices), config.mode == "export"
    _log.info("Devices: %s", devices.description)
    with contextlib.nullcontext() if is_export else devices.scope():  # An export is in float32.
        model = load_model(task, config)
    write = write_export if is_export else write_predictions
    write(task, create_predictor(task, config, model), config)
