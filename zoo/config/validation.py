"""Validates settings, and words what is wrong with them for a person."""

import typing
from typing import Any, TypeVar

import pydantic

from zoo.config.flags import label
from zoo.config.streams import without_secrets
from zoo.errors import UserError, suggestion

Config = TypeVar("Config", bound=pydantic.BaseModel)


def validate(schema: type[Config], settings: dict[str, Any]) -> Config:
    try:
        return schema.model_validate(settings)
    except pydantic.ValidationError as error:
        messages = dict.fromkeys(_describe(schema, detail) for detail in error.errors())
        raise UserError("\n".join(messages)) from None


def _describe(schema: type[Config], detail: Any) -> str:
    # Without list indices, and the tags such as "[key]" that pydantic adds.
    place = [part for part in detail["loc"] if isinstance(part, str) and "[" not in part]
    setting = ".".join(place)
    if detail["type"] == "extra_forbidden":
        return f"Unknown setting {setting}. {suggestion(place[-1], _keys(schema, place[:-1]))}"
    cause = detail["msg"].removeprefix("Value error, ").rstrip(".")
    if detail["type"] == "model_type":
        cause = f"expected a section with the keys {', '.join(_keys(schema, place))}"
    elif isinstance(detail["input"], dict):
        return f"In the {setting} settings: {cause}." if setting else f"{cause}."
    value = without_secrets(given) if isinstance(given := detail["input"], str) else given
    return f"{label(setting)} cannot be {value!r}: {cause[0].lower()}{cause[1:]}."


def _keys(section: Any, place: list[str]) -> list[str]:
    for name in place:
        annotation = section.model_fields[name].annotation
        section = (typing.get_args(annotation) or [annotation])[0]  # A list of sections, or one.
    return list(section.model_fields)
