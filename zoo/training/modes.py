"""What a recipe does apart from training, the same for every task."""

import logging
from collections.abc import Callable
from typing import Any

import keras

from zoo import data, serving
from zoo.config import RecipeConfig
from zoo.errors import UserError
from zoo.evaluation.protocol import Scores
from zoo.reporting.tables import score_table
from zoo.serving.protocol import Predictor
from zoo.training import model_files
from zoo.training.continuous import continuous_eval
from zoo.training.data_check import require_usable
from zoo.training.devices import for_inference
from zoo.training.run_directory import RunDirectory
from zoo.training.validation import MakeEvaluator, scorer_for, scoring_session

__all__ = ["check_data", "continuous_eval", "evaluate", "export", "predict"]

_log = logging.getLogger(__name__)

MakePredictor = Callable[[Any], Predictor]


def check_data(config: RecipeConfig) -> None:
    report = config.output.model_dir / "data_report.json"
    require_usable(data.open_dataset(config.data), report)
    _log.info("The data is ready for training. Report: %s", report)


def evaluate(config: RecipeConfig, make_evaluator: MakeEvaluator) -> Scores:
    with scoring_session(config) as (devices, directory):
        with devices.scope():
            model = _load(config)
        scorer = scorer_for(model, make_evaluator, config, devices)
        scores = scorer()
        devices.cluster.from_chief(lambda: directory.write_scores(scores, scorer.pictures))
        _log.info("\n%s\n", score_table(scores, scorer.evaluator.main_score))
        _log.info("Pictures: %s", directory.overlays)
    return scores


def predict(config: RecipeConfig, make_predictor: MakePredictor) -> None:
    if config.input is None:
        raise UserError("Prediction needs --input, an image or a folder of images.")
    devices = for_inference(config.devices, strategy="one_device")
    _log.info("Devices: %s", devices.description)
    with devices.scope():
        model = _load(config)
    output_dir = config.output_dir or config.output.model_dir / "predictions"
    count = serving.predict_files(make_predictor(model), config.input, output_dir)
    _log.info("Predicted %d images into %s", count, output_dir)


def export(config: RecipeConfig, make_predictor: MakePredictor) -> None:
    path = (config.output_dir or config.output.model_dir / "export") / config.export_format
    serving.export_saved_model(make_predictor(_load(config)), path)
    _log.info("Exported to %s", path)


def _load(config: RecipeConfig) -> keras.Model:
    directory = RunDirectory(config.output.model_dir)
    path = directory.model_file(config.checkpoint)
    _log.info("Model: %s", path)
    if path.suffix == ".h5":
        model = model_files.load_model(directory.model_file())
        model_files.load_weights(model, path)
    else:
        model = model_files.load_model(path)
    model.to_training_scale.image_size = config.data.image_size
    return model
