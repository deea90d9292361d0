"""The `data` section of each task."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from zoo.config.sections.types import (
    ClassNames,
    Color,
    Count,
    Fraction,
    Location,
    NameOrFile,
    Positive,
    PositiveCount,
    Section,
    Size,
    SmallSize,
    refuse_bool,
)


def dataset_among(*names: str) -> AfterValidator:
    """Allows those values of `--dataset`, and also the demo and any registered data set."""
    forms = [*names, "demo", "own:NAME"]

    def check(value: str) -> str:
        if not re.fullmatch("|".join(forms).replace("NAME", ".+"), value):
            raise ValueError(f"expected one of {', '.join(forms)}")
        return value

    return AfterValidator(check)


def _one_or_three(bands: list[int]) -> list[int]:
    if len(bands) not in (1, 3):
        raise ValueError("expected one band, or those of red, green and blue, counted from 1")
    return bands


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("expected the value of black, and then the higher one of white")
    return ends


def _file_glob(value: str) -> str:
    fields = re.findall(r"\{(.*?)\}", value)
    if "name" not in fields or not all(each.isidentifier() for each in fields):
        raise ValueError("expected a pattern with {name}, such as images/{split}/{name}.jpg")
    if value.startswith(("/", "~")):
        raise ValueError("expected a pattern that starts from --data_dir")
    return value.replace("\\", "/").removeprefix("./")


class ExtraData(Section):
    dir: Location
    split: str = "train"
    repeat: PositiveCount = 1


class DataConfig(Section):
    dir: Location | None = None
    dataset: str | None = None
    train_split: str = "train"
    val_split: str = "val"
    split_rules: Literal[1, 2] = 2
    extra_train: list[ExtraData] = []
    exclude_val: bool = False
    class_names: ClassNames = None
    image_size: Size = (512, 512)
    bands: Annotated[list[PositiveCount], AfterValidator(_one_or_three)] | None = None
    value_range: Annotated[tuple[float, float], AfterValidator(_rising)] | None = None

    @property
    def has_source(self) -> bool:
        """Whether it names any data. A model that only predicts needs none."""
        return self.dir is not None or self.dataset is not None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.dir is not None and self.dataset is not None:
            raise ValueError("give exactly one of --data_dir and --dataset")
        return self


class PairedData(DataConfig):
    """Of the tasks whose images may each have a label file."""

    images: Annotated[str, AfterValidator(_file_glob)] | None = None
    labels: Annotated[str, AfterValidator(_file_glob)] | None = None

    @model_validator(mode="after")
    def _both_patterns(self) -> Self:
        if (self.images is None) != (self.labels is None):
            raise ValueError("give both --images and --labels, or neither")
        if self.images and self.dir is None:
            raise ValueError("--images and --labels need --data_dir")
        return self


class Tiles(Section):
    tile_size: Size | None = None
    tile_overlap: Annotated[Fraction, Field(le=0.75)] = 0.25

    @model_validator(mode="after")
    def _has_tiles(self) -> Self:
        if self.tile_size is None and self.tile_overlap != 0.25:
            raise ValueError("tile_overlap needs a tile_size")
        return self


class SegmentationData(Tiles, PairedData):
    dataset: Annotated[str, dataset_among("voc2012", "sbd", "voc_trainaug")] | None = None
    num_classes: PositiveCount | None = None
    ignore_label: int = 255
    mask_format: Literal["auto", "index", "binary", "instances"] = "auto"
    colors: Annotated[list[Color], Field(min_length=2)] | None = None

    @model_validator(mode="after")
    def _one_way_to_read_masks(self) -> Self:
        if self.colors and self.mask_format != "auto":
            raise ValueError("give colors or mask_format, and not both")
        return self


class DetectionData(Tiles, PairedData):
    dataset: Annotated[str, dataset_among("voc2012", "tfds:NAME")] | None = None
    max_objects: PositiveCount = 100
    buckets: Annotated[PositiveCount, Field(le=16)] = 1
    crowds_as_objects: bool = False


class Description(Section):
    """What a data set's panoptic labels mean. What is left out comes from its layout."""

    class_names: ClassNames = None
    num_classes: PositiveCount | None = None
    things: list[Annotated[int | str, BeforeValidator(refuse_bool)]] | None = None
    ignore_label: Count | None = None
    divisor: Annotated[int, Field(ge=2, le=2**16)] | None = None
    depth_scale: Positive | None = None
    max_depth: Positive | None = None
    vpq_windows: Annotated[list[PositiveCount], Field(min_length=1)] | None = None


class PanopticData(Description, PairedData):
    dataset: Annotated[str, dataset_among("voc2012")] | None = None
    description: NameOrFile | None = None
    crowds_as_objects: bool = False


class VideoData(PanopticData):
    dataset: Annotated[str, dataset_among()] | None = None


class GanData(PairedData):
    dataset: Annotated[str, dataset_among("tfds:NAME")] | None = None
    image_size: SmallSize = (64, 64)
    channels: Literal[1, 3] = 3
    conditional: bool = False
    reverse: bool = False
    side_by_side: bool = False

    @model_validator(mode="after")
    def _uses_its_classes(self) -> Self:
        if self.class_names and not self.conditional:
            raise ValueError("--class_names needs data.conditional=true")
        if self.side_by_side and self.images:
            raise ValueError("give side_by_side, or --images and --labels, and not both")
        return self
