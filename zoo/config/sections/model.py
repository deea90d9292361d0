"""The `model` and `initial` sections: which network is built, and its first weights."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from zoo.config.sections.types import (
    ClassMap,
    Keywords,
    Location,
    Name,
    Pattern,
    Section,
    absolute,
)
from zoo.hub.catalogue import PRETRAINED


def _weights_source(value: str | None) -> str | None:
    if value is None or value.lower() == "none":
        return None
    return value if value in ("imagenet", *PRETRAINED) else str(absolute(value))


def _pretrained(value: str) -> str:
    return PRETRAINED.find(value).name


def _module_or_file(value: str) -> str:
    return str(absolute(value)) if value.endswith(".py") else value


PretrainedName = Annotated[str, AfterValidator(_pretrained)]


class Imports(Section):
    """The part of the `model` section that a trained model needs: the code of its own classes."""

    imports: list[Annotated[Name, AfterValidator(_module_or_file)]] = []


class ModelConfig(Imports):
    name: str
    kwargs: Keywords = {}
    freeze: list[Pattern] = []


class BackboneModelConfig(ModelConfig):
    backbone: str = "ResNet50"
    backbone_weights: Annotated[str | None, AfterValidator(_weights_source)] = "imagenet"
    backbone_kwargs: Keywords = {}
    output_stride: Literal[8, 16, 32] | None = None
    norm: Literal["batch", "frozen", "group"] | None = None


class InitialConfig(Section):
    checkpoint: Location | None = None
    skip_last_layers: list[Literal["semantic", "instance"]] = []
    only: Name | None = None
    pretrained: PretrainedName | None = None
    class_map: ClassMap | None = None
    chosen_because: list[str] = []

    @model_validator(mode="after")
    def _needs_checkpoint(self) -> Self:
        for key in "skip_last_layers", "only":
            if getattr(self, key) and self.checkpoint is None:
                raise ValueError(f"{key} needs --initial_checkpoint")
        if self.pretrained and self.checkpoint:
            raise ValueError("give --pretrained or --initial_checkpoint, and not both")
        if self.class_map and not (self.pretrained or self.checkpoint):
            raise ValueError("class_map needs --pretrained or --initial_checkpoint")
        return self
