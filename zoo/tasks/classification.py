"""Image classification."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo import evaluation, models, serving
from zoo.config import ClassificationConfig
from zoo.config.tasks.classification import ClassificationInferenceConfig
from zoo.data import Dataset
from zoo.data.sources.classification import SOURCE
from zoo.engine.cluster import Cluster
from zoo.errors import UserError
from zoo.evaluation.auditors.classification import ClassificationAuditor
from zoo.hub.catalogue import reads_words
from zoo.models.adapters import Relabelled
from zoo.models.classification import ClassSelection
from zoo.reporting.drawing.labels import captioned
from zoo.reporting.drawing.samples import Sample, as_bytes
from zoo.serving.labellers.classification import ClassificationLabeller
from zoo.tasks.task import Task, register, warn_of_unused

_log = logging.getLogger(__name__)


@register
class Classification(Task[ClassificationInferenceConfig, models.Classifier]):
    config = ClassificationConfig
    inference_config = ClassificationInferenceConfig
    model = models.Classifier
    source = SOURCE
    unit = "images"
    script = "zoo_recipes.classification_imagenet"

    def open_dataset(
        self,
        config: ClassificationInferenceConfig,
        *,
        model: models.Classifier | None = None,
        **splits: bool,
    ) -> Dataset:
        if model is not None:  # A part of the data need not show that labels can be several.
            data = config.data.model_copy(update={"multi_label": model.multi_label})
            config = config.model_copy(update={"data": data})
        return super().open_dataset(config, model=model, **splits)

    def data_needs(
        self, config: ClassificationInferenceConfig, model: models.Classifier | None
    ) -> dict[str, Any]:
        names = [] if model is None else model.class_names
        return {"categories": {name: label for label, name in enumerate(names)}}

    def check_model(self, model: models.Classifier, config: ClassificationConfig) -> None:
        if config.train.batch_size == 1 and any(v.name == "gamma" for v in model.head.weights):
            raise UserError("The head's batch norm needs two images or more. Raise --batch_size.")
        if model.to_training_scale.stretch:
            raise UserError("The recipe trains on crops of images. Leave stretch out.")
        pairs = 2 * Cluster(model.distribute_strategy).size
        if (config.augment.mixup or config.augment.cutmix) and config.train.batch_size % pairs:
            raise UserError(
                f"Each worker mixes its images in pairs. Make --batch_size a multiple of {pairs}."
            )

    def configure(self, model: models.Classifier, config: ClassificationInferenceConfig) -> None:
        model.selection = selection = ClassSelection(
            **config.inference.model_dump(exclude={"prompt"})
        )
        if not reads_words(config.checkpoint):
            warn_of_unused({"inference.prompt": config.inference.prompt}, "It is for siglip2_base.")
        if model.to_training_scale.stretch and selection.crop_fraction < 1:
            reason = "This model sees the whole image."
            warn_of_unused({"inference.crop_fraction": selection.crop_fraction}, reason)
        if not model.multi_label and selection.threshold != ClassSelection.threshold:
            reason = "It is for data with several labels an image."
            warn_of_unused({"inference.threshold": selection.threshold}, reason)
        if config.mode == "eval" and isinstance(config.threshold, float):
            model.selection = dataclasses.replace(selection, threshold=config.threshold)

    def relabel(
        self, model: models.Classifier, dataset: Dataset, labels: Sequence[int]
    ) -> Relabelled:
        if -1 in labels:
            _log.info("It chooses among the data's classes alone, which is easier than among all.")
        return Relabelled(model, dataset.class_names, labels)

    def evaluator(
        self, config: ClassificationInferenceConfig, model: models.Classifier
    ) -> evaluation.Evaluator:
        return evaluation.ClassificationEvaluator(model)

    def predictor(
        self, config: ClassificationInferenceConfig, model: models.Classifier
    ) -> serving.ClassificationPredictor:
        return serving.ClassificationPredictor(model)

    def labeller(
        self, config: ClassificationInferenceConfig, model: models.Classifier
    ) -> ClassificationLabeller:
        return ClassificationLabeller(self.predictor(config, model).at_threshold(config.threshold))

    def auditor(self, dataset: Dataset) -> ClassificationAuditor:
        return ClassificationAuditor(dataset)

    def draw_sample(self, sample: Sample, dataset: Dataset) -> list[np.ndarray]:
        shares = sample["label"]
        shares = shares if shares.ndim else np.arange(dataset.num_classes) == shares
        names = [
            dataset.class_names[label] + f" {share:.2f}" * bool(share < 0.995)
            for label, share in enumerate(shares)
            if share >= 0.005
        ]
        return [captioned(as_bytes(sample["image"]), [", ".join(names)])]
