"""The settings of oriented boxes."""

from typing import Annotated, ClassVar

from zoo.config.sections.data import DetectionData, dataset_among
from zoo.config.sections.model import BackboneModelConfig
from zoo.config.tasks.detection import ObjectConfig, ObjectInferenceConfig


class OrientedData(DetectionData):
    dataset: Annotated[str, dataset_among("voc2012")] | None = None


class OrientedInferenceConfig(ObjectInferenceConfig):
    data: OrientedData = OrientedData()


class OrientedConfig(OrientedInferenceConfig, ObjectConfig):
    """Oriented boxes."""

    recipe: ClassVar[str] = "oriented"

    model: BackboneModelConfig
