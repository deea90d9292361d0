"""Finds the user's images that an export is calibrated on, compared on and scored on."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import matplotlib
import numpy as np

from zoo import console
from zoo.config import InferenceConfig
from zoo.config.sections.data import DataConfig
from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, Picture, read_image
from zoo.data.readers.images.decoding import Decoding
from zoo.data.sources.registered import is_registered
from zoo.errors import UserError
from zoo.hub.catalogue import PRETRAINED
from zoo.runs.scoring import validation_data
from zoo.serving import Predictor
from zoo.serving.export.exporter import Validation
from zoo.serving.jobs.folders import input_files
from zoo.serving.results.base import Arrays
from zoo.serving.unlabelled import list_unlabelled
from zoo.tasks import Task

_log = logging.getLogger(__name__)

CALIBRATION_IMAGES = 100
_SCORED_IMAGES = 500


def example_images(
    task: Task, config: InferenceConfig, output_dir: Path, count: int
) -> list[np.ndarray]:
    """Reads images of `--input`, or else those of training if they are still at hand."""
    pictures: Sequence[Picture] = []
    if isinstance(config.input, Path):
        pictures = input_files(config.input, output_dir, IMAGE_SUFFIXES)[1]
    elif _is_at_hand(config.data):
        with contextlib.suppress(UserError, OSError):
            records = task.open_dataset(config, val=False).train
            pictures = [task.input_of(record, config) for record in records]
    elif config.unlabelled and all(path.exists() for path in config.unlabelled):
        with console.errors_only():  # Its run has said it all, and has cached the same frames.
            limit = config.model_dump()["teacher"]["max_images"]
            records = list_unlabelled(config.unlabelled, Decoding.of(config.data), limit)
        pictures = [record.image for record in records]
    elif config.checkpoint in PRETRAINED and count < CALIBRATION_IMAGES:
        # It would find nothing in generated scenes. One photo is too few to calibrate on.
        pictures = [Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")]
    images = []
    for picture in pictures[:: max(len(pictures) // count, 1)][:count]:
        try:
            image = read_image(picture, Decoding.of(config.data))
        except UserError as error:
            _log.warning("%s", error)
            continue
        every = max(min(image.shape[:2]) // (2 * max(config.data.image_size)), 1)
        images.append(image[::every, ::every].copy())
    return images


def validation(task: Task, config: InferenceConfig, predictor: Predictor) -> Validation | None:
    """Opens the validation split to score exports on. Returns None if they cannot be scored."""
    if not predictor.has_scored_exports:
        return None
    if not _is_at_hand(config.data):
        if config.data.dir:
            _log.warning("It is not scored, since %s is not at hand.", config.data.dir)
        return None
    try:
        records = validation_data(task, predictor.model, config).val
    except UserError as error:
        _log.warning("There are no labels to score on. %s", error)
        return None
    count = config.evaluation.max_images
    records = records[:count] if count else records[:: -(-len(records) // _SCORED_IMAGES)]
    evaluator = task.evaluator(config, predictor.model)

    def score(predict: Callable[[np.ndarray], Arrays]) -> float:
        evaluator.reset()
        for record in console.track(records, "Scoring", len(records)):
            sample = record.read()
            evaluator.update(record, sample, predict(sample["image"]))
        return evaluator.result()[evaluator.main_score]

    return Validation(evaluator.main_score, len(records), score)


def _is_at_hand(data: DataConfig) -> bool:
    """Returns whether the data can be read without a download."""
    return bool(data.dir and data.dir.exists()) or data.dataset == "demo" or is_registered(data)
