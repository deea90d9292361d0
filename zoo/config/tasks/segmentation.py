"""The settings of semantic segmentation."""

from typing import Annotated, ClassVar, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
)

from zoo.config.sections.data import SegmentationData
from zoo.config.sections.training import AugmentConfig
from zoo.config.sections.types import Positive, Section
from zoo.config.tasks.base import BackboneRecipeConfig, PixelLoss, TiledPrediction


class SegmentationLoss(PixelLoss):
    weights: dict[
        Literal["cross_entropy", "dice", "auxiliary", "class", "mask", "mask_dice"],
        NonNegativeFloat,
    ] = {}


class SegmentationInference(Section):
    scales: Annotated[list[Positive], Field(min_length=1)] = [1.0]
    flip: bool = False


class SegmentationConfig(BackboneRecipeConfig):
    """Semantic segmentation."""

    recipe: ClassVar[str] = "segmentation"

    data: SegmentationData
    augment: AugmentConfig = AugmentConfig()
    loss: SegmentationLoss = SegmentationLoss()
    inference: SegmentationInference = SegmentationInference()
    prediction: TiledPrediction = TiledPrediction()
