"""Reads a JSON file into a validated document, and words what is wrong with it."""

import collections
import functools
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from zoo import limits
from zoo.errors import UserError, counted
from zoo.files import read_start, read_text


class Document(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)


Content = TypeVar("Content")

_SNIFFED_BYTES = 2**20
_adapter: Any = functools.cache(pydantic.TypeAdapter)


def mentions(path: Path, key: str) -> bool:
    """Tells whether the file has `key` in quotes, to recognise a format without parsing it."""
    return os.access(path, os.R_OK) and f'"{key}"' in read_text(path, limits.COCO_BYTES, "replace")


def begins_with(path: Path, *patterns: str) -> bool:
    """Tells whether all of the `patterns` occur early in the file."""
    start = read_start(path, _SNIFFED_BYTES)
    return all(re.search(pattern, start) for pattern in patterns)


def read_as(
    path: Path,
    kind: type[Content],
    max_bytes: int = limits.COCO_BYTES,
    convert: Callable[[dict[str, Any]], Any] | None = None,
) -> Content:
    """Reads a JSON file as any type that pydantic takes. `convert` sees each parsed object."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> Any:
        if len(entry := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            raise ValueError(
                f"{collections.Counter(keys).most_common(1)[0][0]!r} is set twice in one entry"
            )
        return convert(entry) if convert else entry

    text = read_text(path, max_bytes)
    try:
        content = json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}. Correct or export it again.") from None
    try:
        return _adapter(kind).validate_python(content)
    except pydantic.ValidationError as error:
        first, others = error.errors()[0], error.error_count() - 1
        if not first["loc"]:
            fields = ", ".join(getattr(kind, "model_fields", ["an entry for each image"]))
            raise UserError(f"{path} must hold {fields}.") from None
        where = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"])
        more = f" (and {counted(others, 'more problem')})" if others else ""
        cause = f"{where.removeprefix('.')}: {first['msg'].lower()}{more}"
        raise UserError(f"{path}, {cause}. Correct or export it again.") from None
