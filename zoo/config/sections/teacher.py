"""The `teacher` section: a model that labels images for the one in training."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from zoo import remote
from zoo.config.sections.types import (
    ClassMap,
    Keywords,
    Location,
    Name,
    PositiveCount,
    Section,
    absolute,
)
from zoo.hub.catalogue import PRETRAINED

AUTO = "auto"


def _model(value: str) -> str:
    is_name = value == AUTO or value in PRETRAINED or remote.is_url(value)
    return value if is_name else str(absolute(value))


def listed_paths(value: Any) -> list[Any]:
    """Takes a path, several joined by commas, or a list of either."""
    paths: list[Any] = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        is_joined = isinstance(entry, str) and not Path(entry).expanduser().exists()
        paths += entry.split(",") if is_joined else [entry]
    return paths


Locations = Annotated[list[Location], BeforeValidator(listed_paths)]


class TeacherConfig(Section):
    model: Annotated[Name, AfterValidator(_model)] | None = None
    unlabelled: Locations = []
    max_images: PositiveCount = 5000
    class_map: ClassMap = {}
    settings: Keywords = {}

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        if self.model is None and self.model_dump(exclude_defaults=True):
            raise ValueError(
                "a teacher must label the images. Add --teacher=auto, or name a run or a "
                "pretrained model"
            )
        if not self.unlabelled and "max_images" in self.model_dump(exclude_defaults=True):
            raise ValueError("max_images needs --unlabelled")
        return self
