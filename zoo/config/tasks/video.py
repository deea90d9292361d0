"""The settings of panoptic segmentation in video."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from zoo.config.sections.data import VideoData
from zoo.config.sections.model import BackboneModelConfig
from zoo.config.sections.training import CacheConfig
from zoo.config.sections.types import Section
from zoo.config.tasks.panoptic import PanopticConfig, PanopticInferenceConfig


class VideoPrediction(Section):
    format: Literal["step", "davis"] = "step"


class VideoInferenceConfig(PanopticInferenceConfig):
    data: VideoData = VideoData()
    prediction: VideoPrediction = VideoPrediction()


class VideoConfig(VideoInferenceConfig, PanopticConfig):
    """Panoptic segmentation with tracking, and depth."""

    recipe: ClassVar[str] = "video"
    own_models: ClassVar = {}

    model: BackboneModelConfig

    @model_validator(mode="after")
    def _is_uncached(self) -> Self:
        if self.cache != CacheConfig():
            raise ValueError("the caches are for single images; leave cache out")
        return self

    @model_validator(mode="after")
    def _pastes_nothing(self) -> Self:
        if self.augment.copy_paste:
            raise ValueError("copy-paste is for single images; leave augment.copy_paste out")
        return self
