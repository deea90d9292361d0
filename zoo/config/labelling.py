"""The flags of `zoo label`, `zoo audit` and `zoo suggest`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from zoo import remote
from zoo.config.sections.data import DetectionData
from zoo.config.sections.runtime import DevicesConfig
from zoo.config.sections.teacher import Locations
from zoo.config.sections.types import (
    AbsolutePath,
    LabelFormat,
    Location,
    NameOrFile,
    PositiveCount,
    Section,
)


class LabelConfig(Section):
    data: DetectionData
    output_dir: AbsolutePath
    model: NameOrFile = "sam_vit_base"
    devices: DevicesConfig = DevicesConfig()

    @model_validator(mode="after")
    def _leaves_the_data_alone(self) -> Self:
        if self.data.dir and not (remote.url_of(self.data.dir) or self.data.dir.exists()):
            raise ValueError(f"{self.data.dir} does not exist. Check --data_dir")
        if self.data.dir and self.output_dir.resolve().is_relative_to(self.data.dir.resolve()):
            raise ValueError("--output_dir lies in --data_dir. Choose a folder outside it")
        return self


class AuditConfig(Section):
    output_dir: AbsolutePath
    folds: Annotated[PositiveCount, Field(ge=2)] = 3
    steps: PositiveCount | None = None


class SuggestConfig(Section):
    input: Locations
    output_dir: AbsolutePath
    count: PositiveCount = 50
    data_dir: Location | None = None
    max_images: Annotated[PositiveCount, Field(le=20_000)] = 5000  # It compares every two.
    label_format: LabelFormat | None = None
    devices: DevicesConfig = DevicesConfig()

    @model_validator(mode="after")
    def _leaves_the_images_alone(self) -> Self:
        if self.count > self.max_images:
            raise ValueError("--count is more than --max_images. Raise that")
        named = [*(("--input", path) for path in self.input), ("--data_dir", self.data_dir)]
        for flag, path in named:
            if path and not (remote.url_of(path) or path.exists()):
                raise ValueError(f"{path} does not exist. Check {flag}")
            if path and self.output_dir.resolve().is_relative_to(path.resolve()):
                raise ValueError(f"--output_dir lies in {flag}. Choose a folder outside it")
        return self
