"""Opens data sets that users list with functions of their own."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from zoo.config.sections.data import DataConfig
from zoo.data.records import Dataset, Record
from zoo.errors import UserError
from zoo.registry import Registry

Opener = TypeVar("Opener", bound=Callable[[Any], Dataset])

_PREFIX = "own:"
# What holds for any `Dataset`. The other settings say how our readers are to read.
_SETTINGS = {
    *("dataset", "image_size", "buckets", "exclude_val", "split_rules", "channels", "vpq_windows"),
    *("tile_size", "tile_overlap"),
}

_openers: Registry[Callable[[Any], Dataset]] = Registry("data set")


def register_dataset(opener: Opener) -> Opener:
    """Makes a function known as `--dataset=own:<its name>`. It is given the `data` settings.

    >>> @data.register_dataset
    ... def two_photos(settings):
    ...     records = [data.Record(path.stem, path, label=n) for n, path in enumerate(photos[:2])]
    ...     return data.Dataset("two photos", ["first", "second"], records, records)
    >>> config = classification_imagenet.command_line.parse(["--dataset=own:two_photos"])
    >>> len(data.open_dataset(config.data).train)
    2
    """
    _openers.add(_PREFIX + opener.__name__, opener, opener.__module__)
    return opener


def is_registered(config: DataConfig) -> bool:
    return (config.dataset or "").startswith(_PREFIX)


def open_registered(
    config: DataConfig, needed: Sequence[str], *, train: bool, val: bool
) -> Dataset:
    """Calls the registered function, and checks that all records have the `needed` fields."""
    name = config.dataset or ""
    dataset = _openers.find(name)(config)
    _require_same_settings(name, config, dataset)
    for split, is_needed in ("train", train), ("val", val):
        if is_needed and not getattr(dataset, split):
            raise UserError(f"{name} has no {split} records. List some in its function.")
    for record in (records := [*dataset.train, *dataset.val]):
        if fault := _fault(record, {*needed, *records[0].keys}, dataset.num_classes):
            raise UserError(f"{name}: the record {record.name} {fault}. Correct its function.")
    return dataset if train else dataclasses.replace(dataset, train=[])


def _require_same_settings(name: str, config: DataConfig, dataset: Dataset) -> None:
    own = {
        "ignore_label": dataset.ignore_label,
        "max_objects": dataset.max_objects,
        "conditional": bool(dataset.class_names),
    }
    for key in config.model_dump(exclude_defaults=True, exclude=_SETTINGS | own.keys()):
        raise UserError(f"data.{key} does not apply to {name}. Unset it, or leave out its preset.")
    for key, value in own.items():
        if (stated := getattr(config, key, None)) not in (None, value):
            raise UserError(f"data.{key} is {stated}, but {name} has {value}. Make them agree.")


def _fault(record: Record, keys: set[str], classes: int) -> str | None:
    if any(isinstance(file, str) for file in (record.image, record.mask, record.source)):
        return "names a file by a string, and not by a pathlib.Path"
    if odd := keys ^ set(record.keys):
        return f"differs from the first, or from what the task needs, in {', '.join(sorted(odd))}"
    for label in record.objects.classes.tolist() if record.objects else record.image_labels:
        if not 0 <= label < classes:
            return f"has the class {label}, and classes count from 0 to {classes - 1}"
    return None
