"""A run's model, set up to predict as the run's config says."""

import logging
from typing import Any

from zoo import config as configs
from zoo import models, serving
from zoo.config import RecipeConfig
from zoo.serving.protocol import Predictor
from zoo.training import model_files
from zoo.training.run_directory import RunDirectory

_log = logging.getLogger(__name__)

AnyPredictor = Predictor | serving.VideoPredictor | serving.SamplingPredictor


def load_model(config: RecipeConfig) -> Any:
    """The one that `--checkpoint` names; by default the best, or else the last."""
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


def create_predictor(config: RecipeConfig, model: Any) -> AnyPredictor:
    match config:
        case configs.SegmentationConfig(inference=views):
            return serving.SegmentationPredictor(model, views.scales, views.flip, _tiling(config))
        case configs.DetectionConfig(export=export):
            return serving.DetectionPredictor(
                model, selection(config), export.input_type, export.batch_size, _tiling(config)
            )
        case configs.VideoConfig(data=data):
            return serving.VideoPredictor(
                model, grouping(config), data.divisor, config.prediction.format
            )
        case configs.PanopticConfig(data=data):
            return serving.PanopticPredictor(model, grouping(config), data.divisor)
        case configs.GanConfig(prediction=wanted):
            wanted.require_fit(samples=isinstance(model, models.Sampler))
            if isinstance(model, models.Sampler):
                return serving.SamplingPredictor(model, wanted.count, wanted.seed, wanted.classes)
            return serving.TranslationPredictor(model, wanted.reverse)
    raise TypeError(f"{type(config).__name__} needs a make_predictor of its own.")


def selection(config: configs.DetectionConfig) -> models.Selection:
    return models.Selection(**dict(config.inference), max_detections=config.data.max_objects)


def grouping(config: configs.PanopticConfig) -> models.Grouping:
    return models.Grouping(**dict(config.inference))


def _tiling(config: configs.SegmentationConfig | configs.DetectionConfig) -> serving.Tiling | None:
    wanted = config.prediction
    return serving.Tiling(wanted.tile_size, wanted.tile_overlap) if wanted.tile_size else None
