"""Semantic segmentation."""

import functools
from collections.abc import Sequence

import numpy as np

from zoo import evaluation, models, serving
from zoo.config import SegmentationConfig
from zoo.config.tasks.segmentation import SegmentationInferenceConfig
from zoo.data import Dataset
from zoo.data.sources.segmentation import SOURCE
from zoo.data.writers.base import Categories
from zoo.data.writers.formats import MakeWriter, writer_of
from zoo.evaluation.auditors.segmentation import SegmentationAuditor
from zoo.models.adapters import Relabelled
from zoo.models.segmentation.segmenter import TestTimeAugmentation
from zoo.ops.image.tiles import Tiling
from zoo.reporting.drawing.overlays import overlay
from zoo.reporting.drawing.samples import Sample, subsampled
from zoo.serving.labellers.segmentation import ConfidencePredictor, SegmentationLabeller
from zoo.tasks.task import Task, register, tiling


@register
class Segmentation(Task[SegmentationInferenceConfig, models.Segmenter]):
    config = SegmentationConfig
    inference_config = SegmentationInferenceConfig
    model = models.Segmenter
    source = SOURCE
    unit = "pixels"
    script = "zoo_recipes.segmentation_voc"

    def configure(self, model: models.Segmenter, config: SegmentationInferenceConfig) -> None:
        views = config.inference
        model.test_time_augmentation = TestTimeAugmentation(tuple(views.scales), views.flip)

    def relabel(
        self, model: models.Segmenter, dataset: Dataset, labels: Sequence[int]
    ) -> Relabelled:
        return Relabelled(model, dataset.class_names, labels)

    def evaluator(
        self, config: SegmentationInferenceConfig, model: models.Segmenter
    ) -> evaluation.Evaluator:
        views = config.inference
        return evaluation.SegmentationEvaluator(
            model, config.data.ignore_label, views.scales, views.flip, tiling(config.data)
        )

    def predictor(
        self, config: SegmentationInferenceConfig, model: models.Segmenter
    ) -> serving.SegmentationPredictor:
        return serving.SegmentationPredictor(model, *_views(config))

    def labeller(
        self, config: SegmentationInferenceConfig, model: models.Segmenter
    ) -> SegmentationLabeller:
        return SegmentationLabeller(ConfidencePredictor(model, *_views(config)))

    def auditor(self, dataset: Dataset) -> SegmentationAuditor:
        return SegmentationAuditor(dataset)

    def label_writer(self, model: models.Segmenter, format: str) -> MakeWriter:
        categories = Categories.of(model, things=(), has_background=True)
        return functools.partial(writer_of(format), categories=categories)

    def draw_sample(self, sample: Sample, dataset: Dataset) -> list[np.ndarray]:
        image, mask = subsampled(sample, "mask")
        return [image, overlay(image, mask, dataset.ignore_label)]


def _views(config: SegmentationInferenceConfig) -> tuple[Sequence[float], bool, Tiling | None]:
    """Returns the scales, the flip and the tiles of a prediction."""
    tiles = tiling(config.prediction) or tiling(config.data)
    return config.inference.scales, config.inference.flip, tiles
