"""Data sets that users list with functions of their own."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from zoo.config.sections import DataConfig, DetectionData, SegmentationData
from zoo.data.records import Dataset, Record
from zoo.errors import UserError, refuse_taken_name, suggestion

Opener = TypeVar("Opener", bound=Callable[[Any], Dataset])

_PREFIX = "own:"
# What holds for any `Dataset`. The other settings say how our readers are to read.
_SETTINGS = {"dataset", "image_size", "exclude_val", "channels", "vpq_windows"}
_LABELS: dict[type, list[str]] = {SegmentationData: ["mask"], DetectionData: ["boxes"]}

_openers: dict[str, Callable[[Any], Dataset]] = {}


def register_dataset(opener: Opener) -> Opener:
    """Makes a function known as `--dataset=own:<its name>`. It is given the `data` settings."""
    name = _PREFIX + opener.__name__
    refuse_taken_name(_openers.get(name), opener)
    _openers[name] = opener
    return opener


def is_own(config: DataConfig) -> bool:
    return (config.dataset or "").startswith(_PREFIX)


def open_own(config: DataConfig, *, train: bool, val: bool) -> Dataset:
    if (name := config.dataset or "") not in _openers:
        advice = suggestion(name, _openers) if _openers else "Name its module in model.imports."
        raise UserError(f"No data set {name} is registered. {advice}")
    dataset = _openers[name](config)
    _require_same_settings(name, config, dataset)
    for split, is_needed in ("train", train), ("val", val):
        if is_needed and not getattr(dataset, split):
            raise UserError(f"{name} has no {split} records. List some in its function.")
    needed = _LABELS.get(type(config), [])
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
            raise UserError(f"data.{key} is {stated}, and for {name} {value}. Make them agree.")


def _fault(record: Record, keys: set[str], classes: int) -> str | None:
    if any(isinstance(each, str) for each in (record.image, record.mask, record.source)):
        return "names a file by a string, and not by a pathlib.Path"
    if odd := keys ^ set(record.keys):
        return f"differs from the first, or from what the task needs, in {', '.join(sorted(odd))}"
    labels = record.objects.classes.tolist() if record.objects else []
    for label in labels if record.label is None else [record.label]:
        if not 0 <= label < classes:
            return f"has the class {label}, and classes count from 0 to {classes - 1}"
    return None
