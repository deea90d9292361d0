"""The commands on a trained model. `zoo <command>` and a recipe's `--mode` both come here."""

import contextlib
import logging

import tensorflow as tf

from zoo.config import InferenceConfig
from zoo.runs.commands.benchmark import benchmark
from zoo.runs.commands.evaluate import evaluate
from zoo.runs.commands.export import write_export
from zoo.runs.commands.predict import create_predictor, write_predictions
from zoo.runs.devices import on_one_device
from zoo.runs.scoring import MakeEvaluator
from zoo.runs.source import load_model
from zoo.tasks import Task

_log = logging.getLogger(__name__)

_COMMANDS = {"predict": write_predictions, "export": write_export, "benchmark": benchmark}


def run_command(task: Task, config: InferenceConfig, make_evaluator: MakeEvaluator) -> None:
    """Does what `config.mode` says with the model that the config names."""
    if config.mode == "eval":
        evaluate(task, config, make_evaluator)
        return
    if config.mode == "benchmark":
        config = _for_timing(config)
    devices, is_export = on_one_device(config.devices), config.mode != "predict"
    _log.info("Devices: %s", devices.description)
    with contextlib.nullcontext() if is_export else devices.scope():  # An export is in float32.
        model = load_model(task, config)
    _COMMANDS[config.mode](task, create_predictor(task, config, model), config)


def _for_timing(config: InferenceConfig) -> InferenceConfig:
    """Limits TensorFlow to the CPU's threads, and has exports keep the weak boxes for AP."""
    tf.config.threading.set_intra_op_parallelism_threads(config.benchmark.threads)
    tf.config.threading.set_inter_op_parallelism_threads(config.benchmark.threads)
    return config.with_settings({"export.apply_thresholds": False, "devices.num_gpus": 0})
