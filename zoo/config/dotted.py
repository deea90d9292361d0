"""Converts between nested settings and dotted keys, and merges layers of them."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

Settings = dict[str, Any]


def flatten(settings: Mapping[str, Any]) -> Settings:
    """Turns nested sections into dotted keys."""

    def entries(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in section.items():
            if isinstance(value, Mapping):
                yield from entries(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}", value

    return dict(entries(settings, ""))


def nest(dotted: Mapping[str, Any]) -> Settings:
    nested: Settings = {}
    for key, value in dotted.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        nested = _merge_sections(nested, value)
    return nested


def merge_all(layers: list[Settings]) -> Settings:
    return functools.reduce(merge, layers, {})


def merge(earlier: Settings, later: Settings) -> Settings:
    """Lays `later` over `earlier`. A `data.dir` replaces a `data.dataset`, and the reverse."""
    named = flatten(later)
    if named.get("data.dir") is not None or named.get("data.dataset") is not None:
        earlier = _merge_sections(earlier, {"data": {"dir": None, "dataset": None}})
    return _merge_sections(earlier, later)


def _merge_sections(earlier: Settings, later: Settings) -> Settings:
    merged = dict(earlier)
    for key, value in later.items():
        both_sections = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge_sections(merged[key], value) if both_sections else value
    return merged
