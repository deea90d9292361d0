"""Panoptic segmentation through video, with tracks and depth."""

from typing import Any

from zoo import evaluation, models, serving
from zoo.config import VideoConfig
from zoo.config.tasks.panoptic import PanopticInferenceConfig
from zoo.config.tasks.video import VideoInferenceConfig
from zoo.data import Dataset
from zoo.data.sources.panoptic import VIDEO_SOURCE
from zoo.tasks.panoptic import Panoptic, grouping
from zoo.tasks.task import model_class, register, warn_of_unused


@register
class Video(Panoptic):
    config = VideoConfig
    inference_config = VideoInferenceConfig
    model = models.Tracker
    source = VIDEO_SOURCE
    script = "zoo_recipes.video_step"

    def data_needs(
        self, config: PanopticInferenceConfig, model: models.Tracker | None
    ) -> dict[str, Any]:
        return {"depth": getattr(model_class(config, model), "predicts_depth", False)}

    def evaluator(
        self, config: PanopticInferenceConfig, model: models.Tracker
    ) -> evaluation.Evaluator:
        return evaluation.VideoEvaluator(model, grouping(config), config.data.vpq_windows)

    def predictor(self, config: Any, model: models.Tracker) -> serving.VideoPredictor:
        return serving.VideoPredictor(
            model, grouping(config), config.data.divisor, config.prediction.format
        )

    def _warn_of_depth(
        self, config: PanopticInferenceConfig, dataset: Dataset, has_head: bool
    ) -> None:
        if dataset.max_depth is None:
            data = config.data
            warn_of_unused(
                {"data.max_depth": data.max_depth, "data.depth_scale": data.depth_scale},
                "Depth needs data with depth maps, and --model_name=ViPDeepLab.",
            )
