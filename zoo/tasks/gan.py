"""Generating and translating images."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from zoo import evaluation, models, serving
from zoo.config import GanConfig
from zoo.config.tasks.gan import GanInferenceConfig
from zoo.data import Dataset, Record, transforms
from zoo.data.readers.images.decoder import Picture
from zoo.data.sources.gan import SOURCE
from zoo.reporting.drawing.samples import Sample, subsampled
from zoo.tasks.task import Task, model_class, register

_SAMPLES, _TRANSLATIONS = 64, 8


@register
class Gan(Task[GanInferenceConfig, models.GAN]):
    config = GanConfig
    inference_config = GanInferenceConfig
    model = models.GAN
    source = SOURCE
    unit = "images"
    script = "zoo_recipes.gan"

    def open_dataset(self, config: GanInferenceConfig, **options: Any) -> Dataset:
        dataset = super().open_dataset(config, **options)
        # A model that samples is meant to be compared with what it learnt from.
        samples = self.data_needs(config, options.get("model"))["pictures"] == "images"
        return dataclasses.replace(dataset, allows_overlap=samples)

    def data_needs(self, config: GanInferenceConfig, model: models.GAN | None) -> dict[str, Any]:
        return {"pictures": getattr(model_class(config, model), "learns_from", "images")}

    def check_model(self, model: models.GAN, config: GanConfig) -> None:
        """Allows a batch of one, which batch norm can learn from where no map is pooled to 1x1."""

    def evaluator(self, config: GanInferenceConfig, model: models.GAN) -> evaluation.Evaluator:
        settings = config.evaluation
        # A run that is not scored should fetch nothing.
        name = "random" if config.mode == "train" else settings.features
        return evaluation.GanEvaluator(
            model, evaluation.FeatureNetwork.named(name, settings.feature_size)
        )

    def predictor(self, config: GanInferenceConfig, model: models.GAN) -> serving.Predictor:
        wanted = config.prediction
        wanted.require_fit(samples=isinstance(model, models.Sampler))
        if isinstance(model, models.Sampler):
            return serving.SamplingPredictor(model, wanted.count, wanted.seed, wanted.classes)
        return serving.TranslationPredictor(model, wanted.reverse)

    def input_of(self, record: Record, config: GanInferenceConfig) -> Picture:
        return record.image if config.prediction.reverse else record.source or record.image

    def draw_sample(self, sample: Sample, dataset: Dataset) -> list[np.ndarray]:
        """Shows the first of the images that a sample has for the discriminator's steps."""
        images = [sample[key] for key in ("source", "image") if key in sample]
        return [subsampled({"image": x.reshape(-1, *x.shape[-3:])[0]})[0] for x in images]

    def draw_progress(self, model: models.GAN, records: Iterable[Record]) -> list[np.ndarray]:
        if isinstance(model, models.Sampler):
            classes = len(model.class_names)
            labels = np.arange(_SAMPLES) * classes // _SAMPLES if classes else None
            return list(model.generate(model.noise(_SAMPLES), labels).numpy())
        size = model.image_shape[:2]
        fitted = [transforms.fit_to(each.read(), size)["source"] for each in records]
        sources = np.resize(fitted, (_TRANSLATIONS, *size, 3))
        return [*sources.round().astype(np.uint8), *model.translate(sources).numpy()]
