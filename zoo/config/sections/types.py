"""The base class of all sections, and the types of their settings."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat

from zoo import remote
from zoo.config.streams import Stream
from zoo.files import read_lines


def refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _parse_size(value: Any) -> Any:
    if isinstance(value, str | int):
        if not (match := re.fullmatch(r"(\d+)(?:\s*[xX]\s*(\d+))?", str(value))):
            raise ValueError("expected N or HEIGHTxWIDTH, such as 512 or 240x320")
        return match[1], match[2] or match[1]
    return value


def _class_names(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    is_file = "," not in value and ("/" in value or Path(value).is_file())
    if is_file or value.endswith(".txt"):
        return read_lines(Path(value).expanduser())
    return [name.strip() for name in value.split(",")]


def _color(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch("#[0-9a-fA-F]{6}", value):
        return tuple(bytes.fromhex(value[1:]))
    return (value,) * 3 if isinstance(value, int) else value


def _pattern(value: str) -> str:
    try:
        re.compile(value)
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from error
    return value


def _name_or_file(value: str) -> str:
    return value if value.isidentifier() else str(absolute(value))


def absolute(value: Any) -> Any:
    if value == "":
        raise ValueError("expected a path")
    if isinstance(value, str) and "://" in value:
        raise ValueError(
            "expected a path and not a URL; only runs and data may be in s3:// or gs:// buckets, "
            "and only predict reads rtsp://"
        )
    return (
        Path(str(value)).expanduser().absolute() if isinstance(value, str | int | Path) else value
    )


def _location(value: Any) -> Any:
    return absolute(remote.local(value) if remote.is_url(value) else value)


def _path_or_stream(value: Any) -> Path | Stream:
    if not isinstance(found := Stream.of(value) or absolute(value), Path | Stream):
        raise ValueError("expected a path, a camera's number or an rtsp:// address")
    return found


AbsolutePath = Annotated[Path, BeforeValidator(absolute)]
Location = Annotated[
    Path,
    BeforeValidator(_location),
    pydantic.PlainSerializer(lambda path: remote.url_of(path) or str(path), when_used="json"),
]
"""A path, or a bucket's URL. That is held as the path of its local copy, and stored as it was."""
PathOrStream = Annotated[
    Path | Stream, pydantic.PlainValidator(_path_or_stream), pydantic.PlainSerializer(str)
]
Count = Annotated[int, Field(ge=0), BeforeValidator(refuse_bool)]
PositiveCount = Annotated[int, Field(gt=0), BeforeValidator(refuse_bool)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(refuse_bool)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(refuse_bool)]
PositiveFraction = Annotated[Positive, Field(le=1)]
MIN_SIDE = 32
Side = Annotated[int, Field(ge=MIN_SIDE)]
SmallSide = Annotated[int, Field(ge=8)]
Size = Annotated[tuple[Side, Side], BeforeValidator(_parse_size)]
SmallSize = Annotated[tuple[SmallSide, SmallSide], BeforeValidator(_parse_size)]
Level = Annotated[Count, Field(le=255)]
Color = Annotated[tuple[Level, Level, Level], BeforeValidator(_color)]
LabelFormat = Literal["coco", "yolo", "labelme", "voc", "dota"]
Name = Annotated[str, Field(min_length=1)]
ClassNames = Annotated[list[Name] | None, BeforeValidator(_class_names)]
_NULL_IS_EMPTY = BeforeValidator(lambda given: {} if given is None else given)  # Over a preset's.
Keywords = Annotated[dict[str, Any], _NULL_IS_EMPTY]
LossWeights = Annotated[dict[str, NonNegativeFloat], _NULL_IS_EMPTY]
ClassMap = dict[Name, Name | list[Name] | None]
Pattern = Annotated[str, AfterValidator(_pattern)]
NameOrFile = Annotated[str, AfterValidator(_name_or_file)]


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )
