"""The checks of class masks."""

import collections
from pathlib import Path

import numpy as np

from zoo.data.check.findings import Findings, Problem, absent_classes
from zoo.data.readers.masks import read_mask
from zoo.data.records import Dataset
from zoo.errors import UserError, first_few


def inspect(path: Path, dataset: Dataset, found: Findings) -> None:
    mask = read_mask(path)
    with found.blaming(path):
        if found.size is not None and found.size != mask.shape:
            raise UserError(
                f"{path} is {mask.shape[1]}x{mask.shape[0]} pixels, but its image is "
                f"{found.size[1]}x{found.size[0]} when upright. Export it at that size."
            )
    labels, counts = np.unique(mask, return_counts=True)
    found.counts.update(dict(zip(labels.tolist(), counts.tolist(), strict=True)))
    found.counts.pop(dataset.ignore_label, None)
    if strays := [label for label in found.counts if not 0 <= label < dataset.num_classes]:
        raise UserError(
            f"{path} has the label {first_few(map(str, strays))}, but the classes are 0 to "
            f"{dataset.num_classes - 1} and {dataset.ignore_label} is ignored. Correct the mask, "
            "or set --class_names or data.ignore_label."
        )


def class_problems(split: str, pixels: collections.Counter[int], dataset: Dataset) -> list[Problem]:
    if len(pixels) < (2 if split == "train" else 1):
        message = (
            f"Apart from the ignored {dataset.ignore_label}, the {split} masks hold only "
            f"{list(pixels)}, which is too few. If {dataset.ignore_label} marks your objects, "
            "save them as 1 instead."
        )
        return [Problem("error", message)]
    seen = {*pixels, dataset.ignore_label}
    return absent_classes(split, [n for i, n in enumerate(dataset.class_names) if i not in seen])
