"""The sections that only training reads."""

import string
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, model_validator

from zoo.config.sections.types import (
    AbsolutePath,
    Count,
    Fraction,
    Location,
    Pattern,
    Positive,
    PositiveCount,
    PositiveFraction,
    Section,
    Size,
)


def _file_pattern(value: Path) -> Path:
    fields = {field for _, field, _, _ in string.Formatter().parse(value.name) if field is not None}
    if not all(field.isidentifier() for field in fields):
        raise ValueError("fields must be plain names, as in weights_{epoch:02d}.h5")
    return value


class ImageAugment(Section):
    flip: bool = True
    vertical_flip: bool = False
    rotation: Annotated[float, Field(ge=0, le=180)] = 0.0
    color: Fraction = 0.0
    rand_augment: Fraction = 0.0

    @property
    def largest_zoom(self) -> float:
        """The most that augmentation enlarges an image by, over its size in inference."""
        return 1.0


class AugmentConfig(ImageAugment):
    scales: tuple[Positive, Positive] = (0.5, 2.0)
    crop_size: Size | None = None
    mosaic: Fraction = 0.0
    mosaic_until: PositiveFraction = 0.85
    copy_paste: Fraction = 0.0

    @property
    def composition(self) -> dict[str, Any]:
        """The arguments of `transforms.composing`."""
        return self.model_dump(include={"mosaic", "mosaic_until", "copy_paste"})

    @property
    def largest_zoom(self) -> float:
        return self.scales[1]

    @property
    def images_per_sample(self) -> int:
        """The most images whose objects one training sample may show."""
        return (4 if self.mosaic else 1) + bool(self.copy_paste)

    @model_validator(mode="after")
    def _has_a_mosaic_to_end(self) -> Self:
        if not self.mosaic and self.mosaic_until != 0.85:
            raise ValueError("mosaic_until needs mosaic")
        return self


class CacheConfig(Section):
    images: bool = False
    views: PositiveCount | None = None
    gigabytes: Positive = 20

    @model_validator(mode="after")
    def _is_on(self) -> Self:
        if self.views is None and self.gigabytes != 20:
            raise ValueError("gigabytes needs views")
        return self


class CallbackConfig(Section):
    name: str
    kwargs: dict[str, Any] = {}


class TrainConfig(Section):
    epochs: PositiveCount = 30
    steps_per_epoch: PositiveCount | None = None
    minutes: Positive | None = None
    batch_size: PositiveCount = 8
    steps_per_call: PositiveCount = 1
    early_stopping_patience: PositiveCount | None = None
    callbacks: list[CallbackConfig] = []

    def epoch_length(self, samples: int) -> int:
        """Returns `steps_per_epoch`, or else the steps of one pass over so many samples."""
        return self.steps_per_epoch or max(samples // self.batch_size, 1)

    def steps(self, samples: int) -> int:
        """Returns the steps of all epochs."""
        return self.epochs * self.epoch_length(samples)


class OptimizerConfig(Section):
    name: str = "adamw"
    learning_rate: Positive = 1e-3
    reference_batch_size: PositiveCount | None = None
    backbone_rate_scale: Positive = 1.0
    rate_scales: dict[Pattern, Positive] = {}
    momentum: Fraction | None = None
    weight_decay: NonNegativeFloat = 1e-4
    clipnorm: Positive | None = None
    global_clipnorm: Positive | None = None
    accumulation_steps: PositiveCount = 1
    ema: Fraction | None = None
    kwargs: dict[str, Any] = {}

    @model_validator(mode="after")
    def _one_clipping(self) -> Self:
        if self.clipnorm and self.global_clipnorm:
            raise ValueError("set clipnorm or global_clipnorm, and the other to null")
        return self


class ScheduleConfig(Section):
    name: Literal["poly", "cosine", "piecewise", "constant"] = "poly"
    warmup_steps: Count = 0
    power: Positive = 0.9
    final_fraction: Fraction = 0.0
    decay_from: Annotated[Fraction, Field(lt=1)] = 0.0
    boundaries: list[PositiveCount] = []
    factor: Positive = 0.1

    @model_validator(mode="after")
    def _fits_the_shape(self) -> Self:
        if self.name == "piecewise" and not self.boundaries:
            raise ValueError("piecewise needs boundaries, the steps at which the rate drops")
        users = {
            "power": ["poly"],
            "final_fraction": ["poly", "cosine"],
            "decay_from": ["poly", "cosine"],
            "boundaries": ["piecewise"],
            "factor": ["piecewise"],
        }
        for key, names in users.items():
            default = type(self).model_fields[key].default
            if self.name not in names and getattr(self, key) != default:
                raise ValueError(f"{key} is for {' and '.join(names)} only; set it to {default}")
        return self


class CheckpointsConfig(Section):
    every_steps: PositiveCount | None = None
    keep: PositiveCount = 3


class OutputConfig(Section):
    model_dir: Location
    weights_path: Annotated[AbsolutePath, AfterValidator(_file_pattern)] | None = None
    tensorboard_path: AbsolutePath | None = None
