"""`zoo export`: writes a model for another runtime."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np

from zoo import serving
from zoo.config import InferenceConfig
from zoo.config.sections.data import DataConfig
from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, Picture, read_image
from zoo.data.readers.images.decoding import Decoding
from zoo.data.sources.registered import is_registered
from zoo.errors import UserError
from zoo.hub.catalogue import PRETRAINED
from zoo.runs.commands.predict import TAKES_NO_INPUT, log_threshold
from zoo.runs.source import default_output_root
from zoo.serving import Predictor
from zoo.serving.export.exporter import require_support
from zoo.serving.jobs.folders import input_files
from zoo.tasks import Task

_log = logging.getLogger(__name__)

_CALIBRATION_IMAGES, _COMPARED_IMAGES = 100, 3


def write_export(task: Task, predictor: Predictor, config: InferenceConfig) -> Path:
    """Exports in `config.export_format`, and returns the export's folder."""
    settings = config.export
    require_support(predictor, config.export_format, settings.precision, settings.for_cpu)
    path = (config.output_dir or default_output_root(config) / "export") / config.export_format
    takes_images = predictor.takes_images
    needs_size = takes_images and (config.export_format == "litert" or settings.for_cpu)
    if needs_size and not settings.input_size and getattr(predictor, "tiling", None):
        raise UserError(
            "This export takes images of one size, and cuts them into tiles. Give the size of your "
            "whole images, as in --set export.input_size=1080x1920."
        )
    if config.input is not None and not takes_images:
        raise UserError(TAKES_NO_INPUT)
    images = _example_images(task, config, path) if takes_images else []
    metadata = serving.export_model(
        predictor,
        path,
        config.export_format,
        precision=settings.precision,
        input_size=settings.input_size or (config.data.image_size if needs_size else None),
        images=images,
        for_cpu=settings.for_cpu,
    )
    if getattr(settings, "apply_thresholds", False):
        log_threshold(predictor, config)
    _log.info("Exported to %s", path)
    if steps := [key for key in ("bands", "value_range") if metadata.get(key)]:
        _log.info("It takes 8-bit RGB, so first apply the %s in model.json.", " and ".join(steps))
    own = (
        "a sample photo" if config.checkpoint in PRETRAINED and not config.input else "your images"
    )
    tried = (own if images else "generated scenes") if takes_images else "noise"
    if metadata["agreement"] is None:
        _log.warning(
            "It runs, but finds nothing in %s to compare. Name others with --input.", tried
        )
    else:
        share = 100 * metadata["agreement"]
        _log.info("Run in its own runtime on %s, it agrees with predict on %.2f%%.", tried, share)
    _log.info("Parameters: %s", f"{metadata['parameters']:,}")
    if "flops" in metadata:
        counts = metadata["flops"] / 1e9, metadata["flops"] / 2e9, *metadata["image_size"]
        _log.info("GFLOPs: %.2f (%.2f G multiply-adds) for one image of %dx%d", *counts)
    return path


def _is_at_hand(data: DataConfig) -> bool:
    """Returns whether the data can be read without a download."""
    return bool(data.dir and data.dir.exists()) or data.dataset == "demo" or is_registered(data)


def _example_images(task: Task, config: InferenceConfig, output_dir: Path) -> list[np.ndarray]:
    """Reads images of `--input`, or else of the training split if that is still at hand."""
    pictures: Sequence[Picture] = []
    if config.input is not None:
        pictures = input_files(config.input, output_dir, IMAGE_SUFFIXES)[1]
    elif config.checkpoint in PRETRAINED and config.export.precision != "int8":
        # It would find nothing in generated scenes. One photo is too few to calibrate on.
        pictures = [Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")]
    elif config.run_dir and _is_at_hand(config.data):
        with contextlib.suppress(UserError, OSError):
            pictures = [
                task.input_of(r, config) for r in task.open_dataset(config, val=False).train
            ]
    count = _CALIBRATION_IMAGES if config.export.precision == "int8" else _COMPARED_IMAGES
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
