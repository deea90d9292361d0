"""The settings of keypoints."""

from typing import Annotated, ClassVar, Self

from pydantic import model_validator

from zoo.config.sections.data import DetectionData, dataset_among
from zoo.config.sections.model import BackboneModelConfig
from zoo.config.sections.training import AugmentConfig
from zoo.config.sections.types import ClassNames, Name, Positive
from zoo.config.tasks.detection import ObjectConfig, ObjectInferenceConfig


class KeypointData(DetectionData):
    dataset: Annotated[str, dataset_among()] | None = None
    keypoint_names: ClassNames = None
    skeleton: list[tuple[Name, Name]] | None = None
    flip_pairs: list[tuple[Name, Name]] | None = None
    keypoint_sigmas: list[Positive] | None = None

    @model_validator(mode="after")
    def _has_one_twin_each(self) -> Self:
        paired = [name for pair in self.flip_pairs or () for name in pair]
        if len(set(paired)) < len(paired):
            raise ValueError("flip_pairs may name each keypoint only once")
        return self


class KeypointAugment(AugmentConfig):
    flip: bool | None = None  # type: ignore[assignment]
    """By default, images are mirrored if the left and right keypoints are known."""


class KeypointInferenceConfig(ObjectInferenceConfig):
    data: KeypointData = KeypointData()


class KeypointConfig(KeypointInferenceConfig, ObjectConfig):
    """Keypoints."""

    recipe: ClassVar[str] = "keypoints"

    model: BackboneModelConfig
    augment: KeypointAugment = KeypointAugment()
