"""Reads every file once before training, and lists all that is wrong."""

import collections
import dataclasses
import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from zoo import console
from zoo.data.readers.images import read_image
from zoo.data.readers.masks import read_mask
from zoo.data.records import Dataset, Record
from zoo.errors import UserError, first_few


@dataclasses.dataclass(frozen=True)
class Problem:
    """An "error" would stop training. A "warning" would not."""

    severity: str
    message: str
    file: str | None = None


@dataclasses.dataclass
class _Findings:
    problems: list[Problem] = dataclasses.field(default_factory=list)
    pixels: dict[int, int] = dataclasses.field(default_factory=dict)
    digest: bytes | None = None


def check_dataset(dataset: Dataset) -> dict[str, Any]:
    """Returns the contents of `data_report.json`: "splits" and "problems"."""
    unique = list(dict.fromkeys([*dataset.train, *dataset.val]))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda record: _inspect(record, dataset), unique)
        tracked = console.track(results, "Checking the data", len(unique))
        findings = dict(zip(unique, tracked, strict=True))

    problems = [problem for each in findings.values() for problem in each.problems]
    splits = {}
    for split, records in ("train", dataset.train), ("val", dataset.val):
        if records:
            pixels: collections.Counter[int] = collections.Counter()
            for record in records:
                pixels.update(findings[record].pixels)
            classes = {name: pixels[label] for label, name in enumerate(dataset.class_names)}
            splits[split] = {"images": len(records), "classes": classes}
            if not any(problem.severity == "error" for problem in problems):
                problems += _class_problems(split, pixels, dataset)
    problems += _repeats(dataset.val) + _overlap(dataset, findings)
    return {"splits": splits, "problems": [dataclasses.asdict(problem) for problem in problems]}


def _inspect(record: Record, dataset: Dataset) -> _Findings:
    found = _Findings()

    def fail(path: Path, message: str) -> None:
        found.problems.append(Problem("error", message, str(path)))

    def attempt(read: Callable[[Path], np.ndarray], path: Path) -> np.ndarray | None:
        try:
            return read(path)
        except UserError as error:
            fail(path, str(error))
            return None

    image, mask = attempt(read_image, record.image), attempt(read_mask, record.mask)
    if image is not None:
        found.digest = hashlib.sha256(image.tobytes()).digest()
    if mask is None:
        return found
    if image is not None and image.shape[:2] != mask.shape:
        fail(
            record.mask,
            f"{record.mask} is {mask.shape[1]}x{mask.shape[0]} pixels, but its image is "
            f"{image.shape[1]}x{image.shape[0]} when upright. Export it at that size.",
        )
    labels, counts = np.unique(mask, return_counts=True)
    found.pixels = dict(zip(labels.tolist(), counts.tolist(), strict=True))
    found.pixels.pop(dataset.ignore_label, None)
    if strays := [label for label in found.pixels if not 0 <= label < dataset.num_classes]:
        fail(
            record.mask,
            f"{record.mask} has the label {first_few(map(str, strays))}, but the classes are 0 to "
            f"{dataset.num_classes - 1} and {dataset.ignore_label} is ignored. Correct the mask, "
            "or set --class_names or data.ignore_label.",
        )
    return found


def _class_problems(
    split: str, pixels: collections.Counter[int], dataset: Dataset
) -> list[Problem]:
    if len(pixels) < (2 if split == "train" else 1):
        message = (
            f"Apart from the ignored {dataset.ignore_label}, the {split} masks hold only "
            f"{list(pixels)}, which is too few. If {dataset.ignore_label} marks your objects, "
            "save them as 1 instead."
        )
        return [Problem("error", message)]
    absent = [
        name
        for label, name in enumerate(dataset.class_names)
        if label not in pixels and label != dataset.ignore_label
    ]
    if not absent:
        return []
    message = f"No {split} mask has the class {first_few(absent)}. --class_names sets the classes."
    return [Problem("warning", message)]


def _repeats(records: Sequence[Record]) -> list[Problem]:
    repeated = [record.name for record, count in collections.Counter(records).items() if count > 1]
    message = f"The validation split lists {first_few(repeated)} twice. Remove the repeats."
    return [Problem("warning", message)] if repeated else []


def _overlap(dataset: Dataset, findings: dict[Record, _Findings]) -> list[Problem]:
    trained_on = {findings[record].digest for record in dataset.train} - {None}
    shared = [record.name for record in dataset.val if findings[record].digest in trained_on]
    message = (
        f"{len(shared)} of the {len(dataset.val)} validation images are in the training split too "
        f"({first_few(shared)}), so the scores will be too high. --set data.exclude_val=true "
        "leaves out training images that have a validation image's name."
    )
    return [Problem("warning", message)] if shared else []
