"""Generating and translating images."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from zoo import evaluation, models, serving
from zoo.config import GanConfig
from zoo.data import Dataset, Record, transforms
from zoo.data.readers.images.decoder import Picture
from zoo.data.sources.gan import SOURCE
from zoo.data.writers.formats import MakeWriter
from zoo.reporting.drawing.samples import Sample, subsampled
from zoo.tasks.task import Task, model_class, register

_SAMPLES, _TRANSLATIONS = 64, 8


@register
class Gan(Task):
    config = GanConfig
    model = models.GAN
    source = SOURCE
    unit = "images"
    script = "zoo_recipes.gan"

    def open_dataset(self, config: GanConfig, **options: Any) -> Dataset:
        dataset = super().open_dataset(config, **options)
        # A model that samples is meant to be compared with what it learnt from.
        samples = self.data_needs(config, None)["pictures"] == "images"
        return dataclasses.replace(dataset, allows_overlap=samples)

    def data_needs(self, config: GanConfig, model: Any) -> dict[str, Any]:
        return {"pictures": getattr(model_class(config), "learns_from", "images")}

    def check_model(self, model: Any, config: GanConfig) -> None:
        """Without pooled 1x1 maps, batch norm can learn from one image."""

    def evaluator(self, config: GanConfig, model: Any) -> evaluation.Evaluator:
        settings = config.evaluation
        # A run that is not scored should fetch nothing.
        name = "random" if config.mode == "train" else settings.features
        return evaluation.GanEvaluator(
            model, evaluation.FeatureNetwork.named(name, settings.feature_size)
        )

    def predictor(self, config: GanConfig, model: Any) -> Any:
        wanted = config.prediction
        wanted.require_fit(samples=isinstance(model, models.Sampler))
        if isinstance(model, models.Sampler):
            return serving.SamplingPredictor(model, wanted.count, wanted.seed, wanted.classes)
        return serving.TranslationPredictor(model, wanted.reverse)

    def takes_images(self, predictor: Any) -> bool:
        return not isinstance(predictor, serving.SamplingPredictor)

    def write_predictions(
        self,
        predictor: Any,
        source: Any,
        output_dir: Path,
        labels: MakeWriter | None = None,
        settings: str | None = None,
    ) -> int:
        if self.takes_images(predictor):
            return super().write_predictions(predictor, source, output_dir, labels, settings)
        return predictor.write_samples(output_dir)

    def input_of(self, record: Record, config: GanConfig) -> Picture:
        return record.image if config.prediction.reverse else record.source or record.image

    def draw_sample(self, sample: Sample, dataset: Dataset) -> list[np.ndarray]:
        """A sample has an axis of discriminator steps first, of which one is shown."""
        images = [sample[key] for key in ("source", "image") if key in sample]
        return [subsampled({"image": x.reshape(-1, *x.shape[-3:])[0]})[0] for x in images]

    def draw_progress(self, model: Any, records: Iterable[Record]) -> list[np.ndarray]:
        if isinstance(model, models.Sampler):
            classes = len(model.class_names)
            labels = np.arange(_SAMPLES) * classes // _SAMPLES if classes else None
            return list(model.generate(model.noise(_SAMPLES), labels).numpy())
        size = model.image_shape[:2]
        fitted = [transforms.fit_to(each.read(), size)["source"] for each in records]
        sources = np.resize(fitted, (_TRANSLATIONS, *size, 3))
        return [*sources.round().astype(np.uint8), *model.translate(sources).numpy()]
