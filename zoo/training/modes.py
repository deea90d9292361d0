"""What a recipe does apart from training, the same for every task."""

import functools
import logging
from collections.abc import Callable
from typing import Any

import keras

from zoo import serving
from zoo.config import RecipeConfig
from zoo.config.resolving import Config
from zoo.errors import UserError
from zoo.evaluation.protocol import Evaluator, Scores
from zoo.reporting.tables import score_table
from zoo.serving.protocol import Predictor
from zoo.training import model_files
from zoo.training.continuous import continuous_eval
from zoo.training.data_check import open_data, require_usable
from zoo.training.devices import for_inference
from zoo.training.imports import import_modules
from zoo.training.run_directory import RunDirectory
from zoo.training.validation import MakeEvaluator, scorer_for, scoring_session

__all__ = ["check_data", "continuous_eval", "dispatch", "evaluate", "export", "predict"]

_log = logging.getLogger(__name__)

AnyPredictor = Predictor | serving.VideoPredictor | serving.SamplingPredictor
MakePredictor = Callable[[Any], AnyPredictor]


def dispatch(
    config: Config,
    train: Callable[[Config], object],
    make_evaluator: Callable[[Config, Any], Evaluator],
    make_predictor: Callable[[Config, Any], AnyPredictor],
) -> None:
    """Does what `--mode` asks for, with a recipe's own functions."""
    import_modules(config.model)
    match config.mode:
        case "train_and_eval" | "train":
            train(config)
        case "check_data":
            check_data(config)
        case "eval":
            evaluate(config, functools.partial(make_evaluator, config))
        case "continuous_eval":
            continuous_eval(config, functools.partial(make_evaluator, config))
        case "predict":
            predict(config, functools.partial(make_predictor, config))
        case "export":
            export(config, functools.partial(make_predictor, config))


def check_data(config: RecipeConfig) -> None:
    report = config.output.model_dir / "data_report.json"
    require_usable(open_data(config), report)
    _log.info("The data is ready for training. Report: %s", report)


def evaluate(config: RecipeConfig, make_evaluator: MakeEvaluator) -> Scores:
    with scoring_session(config) as (devices, directory):
        with devices.scope():
            model = _load(config)
        scorer = scorer_for(model, make_evaluator, config, devices)
        scores = scorer()
        devices.cluster.from_chief(lambda: directory.write_scores(scores, scorer))
        _log.info("\n%s\n", score_table(scores, scorer.evaluator.main_score))
        _log.info("Pictures: %s", directory.overlays)
    return scores


def predict(config: RecipeConfig, make_predictor: MakePredictor) -> None:
    devices = for_inference(config.devices, strategy="one_device")
    _log.info("Devices: %s", devices.description)
    with devices.scope():
        model = _load(config)
    output_dir = config.output_dir or config.output.model_dir / "predictions"
    predictor = make_predictor(model)
    if isinstance(predictor, serving.SamplingPredictor):
        if config.input is not None:
            raise UserError("This model samples from noise, and takes no --input. Leave it out.")
        count = predictor.write_samples(output_dir)
    elif config.input is None:
        raise UserError("Prediction needs --input, an image or a folder of images.")
    elif isinstance(predictor, serving.VideoPredictor):
        count = serving.predict_clips(predictor, config.input, output_dir)
    else:
        count = serving.predict_files(predictor, config.input, output_dir)
    _log.info("Predicted %d images into %s", count, output_dir)


def export(config: RecipeConfig, make_predictor: MakePredictor) -> None:
    path = (config.output_dir or config.output.model_dir / "export") / config.export_format
    facts = serving.export_saved_model(make_predictor(_load(config)), path)
    _log.info("Exported to %s", path)
    _log.info("Parameters: %s", f"{facts['parameters']:,}")
    if "flops" in facts:
        counts = facts["flops"] / 1e9, facts["flops"] / 2e9, *facts["image_size"]
        _log.info("GFLOPs: %.2f (%.2f G multiply-adds) for one image of %dx%d", *counts)


def _load(config: RecipeConfig) -> keras.Model:
    directory = RunDirectory(config.output.model_dir)
    path = directory.model_file(config.checkpoint)
    _log.info("Model: %s", path)
    if path.suffix == ".h5":
        model = model_files.load_model(directory.model_file())
        model_files.load_weights(model, path)
    else:
        model = model_files.load_model(path)
    model.infer_at(config.data.image_size)
    return model
