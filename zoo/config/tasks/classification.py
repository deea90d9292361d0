"""The config of the classification recipe."""

from typing import Annotated, ClassVar, Self

from pydantic import NonNegativeFloat, model_validator

from zoo.config.sections.data import DataConfig, dataset_among
from zoo.config.sections.model import BackboneModelConfig
from zoo.config.sections.training import ImageAugment
from zoo.config.sections.types import (
    Fraction,
    Name,
    Positive,
    PositiveCount,
    PositiveFraction,
    Section,
    SmallSize,
)
from zoo.config.tasks.base import InferenceConfig, StudentConfig


class ClassificationData(DataConfig):
    dataset: Annotated[str, dataset_among("tfds:NAME")] | None = None
    image_size: SmallSize = (224, 224)
    multi_label: bool | None = None
    label_column: Name | None = None
    label_separator: Name | None = None


class ClassificationAugment(ImageAugment):
    area: tuple[PositiveFraction, PositiveFraction] = (0.08, 1.0)
    aspect_ratio: tuple[Positive, Positive] = (3 / 4, 4 / 3)
    mixup: NonNegativeFloat = 0.0
    cutmix: NonNegativeFloat = 0.0

    @property
    def largest_zoom(self) -> float:
        return self.area[0] ** -0.5


class ClassificationLoss(Section):
    label_smoothing: Fraction = 0.0


class ClassificationInference(Section):
    crop_fraction: PositiveFraction = 1.0
    flip: bool = False
    top_k: PositiveCount = 5
    threshold: Fraction = 0.5
    prompt: Name | None = None


class ClassificationInferenceConfig(InferenceConfig):
    data: ClassificationData = ClassificationData()
    inference: ClassificationInference = ClassificationInference()


class ClassificationConfig(ClassificationInferenceConfig, StudentConfig):
    """Image classification."""

    recipe: ClassVar[str] = "classification"

    model: BackboneModelConfig
    augment: ClassificationAugment = ClassificationAugment()
    loss: ClassificationLoss = ClassificationLoss()

    @model_validator(mode="after")
    def _can_mix(self) -> Self:
        if self.augment.mixup or self.augment.cutmix:
            if self.cache.views:
                raise ValueError("MixUp and CutMix never repeat a view, so --set cache.views=null")
            if self.train.batch_size % 2:
                raise ValueError("MixUp and CutMix take images in pairs, so make --batch_size even")
        return self
