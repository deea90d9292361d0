"""The settings of panoptic segmentation."""

from typing import ClassVar, Self

from pydantic import model_validator

from zoo.config.sections.data import PanopticData
from zoo.config.sections.model import BackboneModelConfig
from zoo.config.sections.training import AugmentConfig
from zoo.config.sections.types import (
    Count,
    Fraction,
    LossWeights,
    PositiveCount,
    PositiveFraction,
    Section,
)
from zoo.config.tasks.base import BackboneRecipeConfig, InferenceConfig, PixelLoss


class PanopticLoss(PixelLoss):
    weights: LossWeights = {}
    hard_fraction: PositiveFraction = 0.2


class PanopticInference(Section):
    center_threshold: Fraction = 0.1
    center_window: PositiveCount = 13
    max_instances: PositiveCount = 200
    stuff_area: Count = 0
    score_threshold: Fraction = 0.8
    overlap_threshold: Fraction = 0.8

    @model_validator(mode="after")
    def _has_a_middle(self) -> Self:
        if self.center_window % 2 == 0:
            raise ValueError("center_window must be odd")
        return self


class PanopticInferenceConfig(InferenceConfig):
    data: PanopticData = PanopticData()
    inference: PanopticInference = PanopticInference()


class PanopticConfig(PanopticInferenceConfig, BackboneRecipeConfig):
    """Panoptic segmentation."""

    recipe: ClassVar[str] = "panoptic"
    own_models: ClassVar = {"EoMT": "PanopticEoMT"}

    model: BackboneModelConfig
    augment: AugmentConfig = AugmentConfig()
    loss: PanopticLoss = PanopticLoss()
