"""The settings of semantic segmentation."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat

from zoo.config.sections.data import SegmentationData, Tiles
from zoo.config.sections.model import BackboneModelConfig
from zoo.config.sections.training import AugmentConfig
from zoo.config.sections.types import Positive, Section
from zoo.config.tasks.base import InferenceConfig, PixelLoss, StudentConfig


class SegmentationLoss(PixelLoss):
    weights: dict[
        Literal["cross_entropy", "dice", "auxiliary", "class", "mask", "mask_dice"],
        NonNegativeFloat,
    ] = {}


class SegmentationInference(Section):
    scales: Annotated[list[Positive], Field(min_length=1)] = [1.0]
    flip: bool = False


class SegmentationInferenceConfig(InferenceConfig):
    data: SegmentationData = SegmentationData()
    inference: SegmentationInference = SegmentationInference()
    prediction: Tiles = Tiles()


class SegmentationConfig(SegmentationInferenceConfig, StudentConfig):
    """Semantic segmentation."""

    recipe: ClassVar[str] = "segmentation"

    model: BackboneModelConfig
    augment: AugmentConfig = AugmentConfig()
    loss: SegmentationLoss = SegmentationLoss()
