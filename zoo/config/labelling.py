"""The flags of `zoo label`."""

from typing import Self

from pydantic import model_validator

from zoo import remote
from zoo.config.sections.data import DetectionData
from zoo.config.sections.runtime import DevicesConfig
from zoo.config.sections.types import AbsolutePath, NameOrFile, Section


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
