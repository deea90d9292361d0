"""`--mode=export`: writes a run's model for another runtime."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np

from zoo import remote, serving, tasks
from zoo.config import RecipeConfig
from zoo.config.sections.data import DataConfig
from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, Picture, read_image
from zoo.data.readers.images.decoding import Decoding
from zoo.data.sources.registered import is_own
from zoo.errors import UserError
from zoo.hub.catalogue import PRETRAINED
from zoo.runs.commands.predict import TAKES_NO_INPUT, MakePredictor
from zoo.runs.devices import on_one_device
from zoo.runs.loading import load_model
from zoo.serving.export.exporter import require_support
from zoo.serving.jobs.folders import input_files

_log = logging.getLogger(__name__)

_CALIBRATION_IMAGES, _COMPARED_IMAGES = 100, 3


def export(config: RecipeConfig, make_predictor: MakePredictor) -> None:
    on_one_device(config.devices)  # Not its scope: an export is of the stored model, in float32.
    write_export(make_predictor(load_model(config)), config)


def write_export(predictor: Any, config: RecipeConfig) -> Path:
    """Returns the export's folder."""
    settings = config.export
    require_support(predictor, config.export_format, settings.precision, settings.for_cpu)
    path = (config.output_dir or config.output.model_dir / "export") / config.export_format
    takes_images = tasks.of(config).takes_images(predictor)
    needs_size = takes_images and (config.export_format == "litert" or settings.for_cpu)
    if config.input is not None and not takes_images:
        raise UserError(TAKES_NO_INPUT)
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
    remote.push(path)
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
    return path


def _is_at_hand(data: DataConfig) -> bool:
    """A bucket's data is, once it has been copied."""
    return bool(data.dir and data.dir.exists()) or data.dataset == "demo" or is_own(data)


def _example_images(config: RecipeConfig, output_dir: Path) -> list[np.ndarray]:
    """Those of `--input`, or training images if they are still at hand. Nothing is downloaded."""
    pictures: Sequence[Picture] = []
    if config.input is not None:
        pictures = input_files(config.input, output_dir, IMAGE_SUFFIXES)[1]
    elif config.checkpoint in PRETRAINED:  # It would find nothing in generated scenes.
        pictures = [Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")]
    elif _is_at_hand(config.data):
        with contextlib.suppress(UserError, OSError):
            task = tasks.of(config)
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
