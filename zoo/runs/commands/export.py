"""`zoo export`: writes a model for another runtime."""

import logging
from pathlib import Path

from zoo import serving
from zoo.config import InferenceConfig
from zoo.config.sections.runtime import ExportConfig
from zoo.errors import UserError
from zoo.hub.catalogue import PRETRAINED
from zoo.runs.commands import examples
from zoo.runs.commands.predict import TAKES_NO_INPUT, log_threshold
from zoo.runs.source import default_output_root
from zoo.serving import Predictor
from zoo.serving.export.exporter import require_support
from zoo.tasks import Task

_log = logging.getLogger(__name__)

_COMPARED_IMAGES = 3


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
    is_int8 = settings.precision == "int8"
    count = examples.CALIBRATION_IMAGES if is_int8 else _COMPARED_IMAGES
    images = examples.example_images(task, config, path, count) if takes_images else []
    validation = examples.validation(task, config, predictor) if is_int8 else None
    if not validation and settings.max_score_drop != ExportConfig().max_score_drop:
        _log.warning("Not used: export.max_score_drop. It is for int8, with labelled images.")
    metadata = serving.export_model(
        predictor,
        path,
        config.export_format,
        precision=settings.precision,
        input_size=settings.input_size or (config.data.image_size if needs_size else None),
        images=images,
        for_cpu=settings.for_cpu,
        validation=validation,
        max_score_drop=settings.max_score_drop,
    )
    if getattr(settings, "apply_thresholds", False):
        log_threshold(predictor, config)
    _log.info("Exported to %s", path)
    if steps := [key for key in ("bands", "value_range") if metadata.get(key)]:
        _log.info("It takes 8-bit RGB, so first apply the %s in model.json.", " and ".join(steps))
    is_sample = config.checkpoint in PRETRAINED and not (config.input or config.data.has_source)
    own = "a sample photo" if is_sample else "your images"
    tried = (own if images else "generated scenes") if takes_images else "noise"
    if metadata["agreement"] is None:
        _log.warning(
            "It runs, but finds nothing in %s to compare. Name others with --input.", tried
        )
    else:
        share = 100 * metadata["agreement"]
        _log.info("Run in its own runtime on %s, it agrees with predict on %.2f%%.", tried, share)
    if validation:
        scores = validation.name, metadata["score"], metadata["float32_score"], validation.images
        _log.info("Its %s is %.3f, against %.3f in float32, on %d validation images.", *scores)
    _log.info("Parameters: %s", f"{metadata['parameters']:,}")
    if "flops" in metadata:
        counts = metadata["flops"] / 1e9, metadata["flops"] / 2e9, *metadata["image_size"]
        _log.info("GFLOPs: %.2f (%.2f G multiply-adds) for one image of %dx%d", *counts)
    return path
