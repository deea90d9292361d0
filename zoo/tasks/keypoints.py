"""Keypoints."""

import functools
from typing import Any

import numpy as np

from zoo import evaluation, models
from zoo.config import KeypointConfig
from zoo.config.tasks.keypoints import KeypointInferenceConfig
from zoo.data import Dataset
from zoo.data.skeletons import KeypointDataset, Skeleton
from zoo.data.sources.keypoints import SOURCE, with_skeleton
from zoo.data.sources.registered import is_registered
from zoo.data.writers.formats import MakeWriter
from zoo.data.writers.keypoints import WRITERS
from zoo.errors import UserError
from zoo.evaluation.evaluators.keypoints import KeypointEvaluator
from zoo.reporting.drawing.keypoints import draw_skeletons
from zoo.reporting.drawing.samples import Sample
from zoo.serving.predictors.keypoints import KeypointPredictor
from zoo.tasks.objects import ObjectTask, draw_objects_of, selection_of
from zoo.tasks.task import register


@register
class Keypoints(ObjectTask[KeypointInferenceConfig]):
    config = KeypointConfig
    inference_config = KeypointInferenceConfig
    model = models.KeypointDetector
    source = SOURCE
    unit = "subjects"
    script = "zoo_recipes.keypoints_coco"
    predictor_class = KeypointPredictor
    writers = WRITERS

    def open_dataset(self, config: KeypointInferenceConfig, **options: Any) -> Dataset:
        dataset = super().open_dataset(config, **options)
        if is_registered(config.data):
            names = getattr(options.get("model"), "keypoint_names", None)
            dataset = with_skeleton(dataset, config.data, names)
        assert isinstance(dataset, KeypointDataset)
        if isinstance(config, KeypointConfig) and dataset.train:
            is_mirrored = config.augment.flip or config.augment.vertical_flip
            if is_mirrored and dataset.skeleton.flip_pairs is None:
                raise UserError(
                    "To mirror images, Zoo must know which keypoints change sides. Name them, as "
                    "in --set 'data.flip_pairs=[[left_ear, right_ear]]', or give [] if none does."
                )
        return dataset

    def data_needs(
        self, config: KeypointInferenceConfig, model: models.Detector | None
    ) -> dict[str, Any]:
        return {"keypoint_names": getattr(model, "keypoint_names", None)}

    def evaluator(
        self, config: KeypointInferenceConfig, model: models.Detector
    ) -> evaluation.Evaluator:
        scored, sigmas = self._scored(config, model), config.data.keypoint_sigmas
        return KeypointEvaluator(scored, selection_of(config), sigmas)

    def label_writer(self, model: models.Detector, format: str) -> MakeWriter:
        skeleton = Skeleton.of_indices(model.keypoint_names, model.skeleton, model.flip_indices)
        return functools.partial(super().label_writer(model, format), skeleton=skeleton)  # type: ignore[call-arg]

    def draw_sample(self, sample: Sample, dataset: Dataset) -> list[np.ndarray]:
        assert isinstance(dataset, KeypointDataset)
        draw = functools.partial(draw_skeletons, dataset.skeleton.edge_indices)
        return [draw_objects_of(sample, dataset, ["keypoints"], draw)]
