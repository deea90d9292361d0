"""Data sets that users list with functions of their own."""

from collections.abc import Callable
from typing import Any, TypeVar

from zoo.config.sections import DataConfig
from zoo.data.records import Dataset
from zoo.errors import UserError, suggestion

Opener = TypeVar("Opener", bound=Callable[[Any], Dataset])

PREFIX = "own:"
# What holds for any `Dataset`. The other settings say how our readers are to read.
_SETTINGS = {"dataset", "image_size", "exclude_val", "channels", "conditional"}
_ALSO_IN_DATASET = ("ignore_label", "max_objects")

_openers: dict[str, Callable[[Any], Dataset]] = {}


def register_dataset(opener: Opener) -> Opener:
    """Makes a function known as `--dataset=own:<its name>`. It is given the `data` settings."""
    _openers[PREFIX + opener.__name__] = opener
    return opener


def open_own(config: DataConfig) -> Dataset:
    if (name := config.dataset or "") not in _openers:
        advice = suggestion(name, _openers) if _openers else "Name its module in model.imports."
        raise UserError(f"No data set {name} is registered. {advice}")
    dataset = _openers[name](config)
    for key in config.model_dump(exclude_defaults=True, exclude=_SETTINGS):
        if key not in _ALSO_IN_DATASET:
            raise UserError(f"data.{key} does not apply to {name}. Do that in its function.")
    for key in _ALSO_IN_DATASET:
        if (value := getattr(config, key, None)) not in (None, getattr(dataset, key)):
            raise UserError(f"data.{key} is {value}, and {name} has another. Make them agree.")
    return dataset
