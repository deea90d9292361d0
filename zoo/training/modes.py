"""What a recipe does apart from training, the same for every task."""

import contextlib
import functools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from zoo import models, serving
from zoo.config import GanConfig, RecipeConfig
from zoo.config.resolving import Config
from zoo.data import Dataset
from zoo.data.own_sources import is_own
from zoo.data.readers.images import IMAGE_SUFFIXES, Picture, read_image
from zoo.errors import UserError
from zoo.evaluation.protocol import Evaluator, Scores
from zoo.reporting.tables import count_table, score_table
from zoo.serving.export import require_support
from zoo.serving.predict import input_files
from zoo.training import failures
from zoo.training.continuous import continuous_eval
from zoo.training.data_check import open_data, require_usable
from zoo.training.devices import for_inference
from zoo.training.imports import import_modules
from zoo.training.predictors import AnyPredictor, create_predictor, load_model
from zoo.training.preview import preview
from zoo.training.report import write_report
from zoo.training.run import MakeBatches
from zoo.training.run_directory import RunDirectory
from zoo.training.validation import MakeEvaluator, scorer_for, scoring_session

__all__ = ["dispatch"]

_log = logging.getLogger(__name__)

MakePredictor = Callable[[Any], AnyPredictor]
BuildModel = Callable[[Any, Dataset, str | None], models.Model]
"""Takes the config, the data set and the backbone's weights."""

_TAKES_NO_INPUT = "This model samples from noise, and takes no --input. Leave it out."
_CALIBRATION_IMAGES, _COMPARED_IMAGES = 100, 3


def dispatch(
    config: Config,
    train: Callable[[Config], object],
    build_model: BuildModel,
    make_batches: MakeBatches,
    make_evaluator: Callable[[Config, Any], Evaluator],
    make_predictor: Callable[[Config, Any], AnyPredictor] = create_predictor,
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


def check_data(config: RecipeConfig, build_model: BuildModel, make_batches: MakeBatches) -> None:
    directory, dataset = RunDirectory(config.output.model_dir), open_data(config)
    splits = require_usable(dataset, config, directory.data_report)
    if dataset.class_names:
        first = dataset.train[0]
        unit = "pixels" if first.all_maps else "images" if first.objects is None else "objects"
        _log.info("\n%s\n", count_table(splits, unit))
    model = build_model(config, dataset, None)
    with failures.explained(workers=1):
        batches = make_batches(dataset, model, config, 0, tf.distribute.InputContext())
        preview(batches, model, dataset, directory)
    _log.info("The data is ready for training. Report: %s", directory.data_report)


def evaluate(config: RecipeConfig, make_evaluator: MakeEvaluator) -> Scores:
    with scoring_session(config) as (devices, directory):
        with devices.scope():
            model = load_model(config)
        scorer = scorer_for(model, make_evaluator, config, devices)
        scores = scorer()
        data, (height, width) = config.data, config.data.image_size
        scorer.details["conditions"] = (
            f"{directory.model_file(config.checkpoint).name} on the split {data.val_split} of "
            f"{data.dir or data.dataset}, at {height}x{width} pixels"
        )
        devices.cluster.from_chief(lambda: directory.write_scores(scores, scorer))
        _log.info("\n%s\n", score_table(scores, scorer.evaluator.main_score))
        devices.cluster.from_chief(lambda: _log.info("Report: %s", write_report(config)))
    return scores


def predict(config: RecipeConfig, make_predictor: MakePredictor) -> None:
    devices = for_inference(config.devices, strategy="one_device")
    _log.info("Devices: %s", devices.description)
    with devices.scope():
        model = load_model(config)
    output_dir = config.output_dir or config.output.model_dir / "predictions"
    predictor = make_predictor(model)
    if isinstance(predictor, serving.SamplingPredictor):
        if config.input is not None:
            raise UserError(_TAKES_NO_INPUT)
        count = predictor.write_samples(output_dir)
    elif config.input is None:
        raise UserError("Prediction needs --input, an image or a folder of images.")
    elif isinstance(predictor, serving.VideoPredictor):
        count = serving.predict_clips(predictor, config.input, output_dir)
    else:
        count = serving.predict_files(predictor, config.input, output_dir)
    _log.info("Predicted %d images into %s", count, output_dir)


def export(config: RecipeConfig, make_predictor: MakePredictor) -> None:
    predictor, settings = make_predictor(load_model(config)), config.export
    require_support(predictor, config.export_format, settings.precision, settings.for_cpu)
    path = (config.output_dir or config.output.model_dir / "export") / config.export_format
    takes_images = not isinstance(predictor, serving.SamplingPredictor)
    needs_size = takes_images and (config.export_format == "litert" or settings.for_cpu)
    if config.input is not None and not takes_images:
        raise UserError(_TAKES_NO_INPUT)
    images = _example_images(config, path) if takes_images else []
    facts = serving.export_model(
        predictor,
        path,
        config.export_format,
        precision=settings.precision,
        input_size=settings.input_size or (config.data.image_size if needs_size else None),
        images=images,
        for_cpu=settings.for_cpu,
    )
    _log.info("Exported to %s", path)
    tried = ("your images" if images else "generated scenes") if takes_images else "noise"
    if facts["agreement"] is None:
        _log.warning(
            "It runs, but finds nothing in %s to compare. Name others with --input.", tried
        )
    else:
        share = 100 * facts["agreement"]
        _log.info("Run in its own runtime on %s, it agrees with predict on %.2f%%.", tried, share)
    _log.info("Parameters: %s", f"{facts['parameters']:,}")
    if "flops" in facts:
        counts = facts["flops"] / 1e9, facts["flops"] / 2e9, *facts["image_size"]
        _log.info("GFLOPs: %.2f (%.2f G multiply-adds) for one image of %dx%d", *counts)


def _example_images(config: RecipeConfig, output_dir: Path) -> list[np.ndarray]:
    """Those of `--input`, or training images if they are still at hand. Nothing is downloaded."""
    pictures: Sequence[Picture] = []
    if config.input is not None:
        pictures = input_files(config.input, output_dir, IMAGE_SUFFIXES)[1]
    elif config.data.dir or config.data.dataset == "demo" or is_own(config.data):
        with contextlib.suppress(UserError, OSError):
            records = open_data(config, val=False).train
            is_reversed = isinstance(config, GanConfig) and config.prediction.reverse
            pictures = [
                each.image if is_reversed else each.source or each.image for each in records
            ]
    count = _CALIBRATION_IMAGES if config.export.precision == "int8" else _COMPARED_IMAGES
    images = []
    for picture in pictures[:: max(len(pictures) // count, 1)][:count]:
        try:
            image = read_image(picture)
        except UserError as error:
            _log.warning("%s", error)
            continue
        every = max(min(image.shape[:2]) // (2 * max(config.data.image_size)), 1)
        images.append(image[::every, ::every].copy())
    return images
