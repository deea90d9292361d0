"""`zoo predict`: writes a model's predictions for `--input`."""

import logging
import signal
from contextlib import AbstractContextManager
from pathlib import Path

import keras

from zoo.config import InferenceConfig
from zoo.config.streams import Stream
from zoo.config.tasks.base import BEST_F1
from zoo.data.readers.images.decoding import Decoding
from zoo.data.writers.formats import FOLDER
from zoo.errors import Interrupted, UserError, counted
from zoo.runs.source import default_output_root
from zoo.serving import Predictor
from zoo.serving.jobs.streams import folder_for_stream
from zoo.signals import handling
from zoo.tasks import Task

_log = logging.getLogger(__name__)

_CHANGE_NO_PREDICTION = {"input", "output_dir", "output", "checkpoint", "label_format", "logging"}
TAKES_NO_INPUT = "This model samples from noise, and takes no --input. Leave it out."


def create_predictor(task: Task, config: InferenceConfig, model: keras.Model) -> Predictor:
    """Returns the task's predictor, with the config's threshold and its way of reading pixels."""
    predictor = task.predictor(config, model)
    predictor.decoding = Decoding.of(config.data)
    return predictor.at_threshold(config.threshold)


def write_predictions(task: Task, predictor: Predictor, config: InferenceConfig) -> Path:
    """Predicts `config.input`, and returns the folder that it has written."""
    if predictor.takes_images and config.input is None:
        raise UserError("Predicting needs --input: an image, a video, a folder or a camera.")
    if not predictor.takes_images and config.input is not None:
        raise UserError(TAKES_NO_INPUT)
    if task.finds_thresholds:
        log_threshold(predictor, config)

    model, format = predictor.model, config.label_format
    output_dir = config.output_dir or default_output_root(config) / "predictions"
    if isinstance(config.input, Stream):
        output_dir = folder_for_stream(config.input, output_dir, is_chosen=bool(config.output_dir))
    labels = task.label_writer(model, format) if format else None
    settings = config.model_dump_json(exclude=_CHANGE_NO_PREDICTION)
    with _stopping_on_sigterm():
        count = task.write_predictions(predictor, config.input, output_dir, labels, settings)
    _log.info("Predicted %s into %s", counted(count, "image"), output_dir)
    if labels:
        _log.info("Model-labelled data set, to correct and train on: %s", output_dir / FOLDER)
    return output_dir


def _stopping_on_sigterm() -> AbstractContextManager[None]:
    """Has SIGTERM end a job as Ctrl-C does, unless the program handles that signal itself."""

    def stop(number: int) -> None:
        raise Interrupted(number)

    is_free = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    return handling([signal.SIGTERM] if is_free else [], stop)


def log_threshold(predictor: Predictor, config: InferenceConfig) -> None:
    """Says which threshold a detector applies, and where that comes from."""
    stored, used = predictor.model.thresholds, predictor.threshold
    if config.threshold not in (None, BEST_F1):
        _log.info("Threshold: %g, as you asked.", used)
    elif stored:
        own = sum(threshold is not None for threshold in stored.per_class)
        others = f"; {counted(own, 'class has its', 'classes have their')} own" if own else ""
        _log.info(
            "Threshold: %g, which gave the best F1%s. --threshold sets another.", used, others
        )
    else:
        _log.info("Threshold: %g. --threshold sets another, and `zoo eval` finds the best.", used)
