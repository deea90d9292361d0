"""Predictions whose right labels are known, and the data sets that are written from them."""

import itertools
import random
import types

import numpy as np

from zoo import tasks
from zoo.data.writers.formats import writing_dataset
from zoo.outputs import output_folder
from zoo.serving.results.base import Input
from zoo.serving.results.detection import DetectionResult

NAMES = ["cat", "light: red", "grün"]

_ODD_NAMES = [
    *("a", "A", "a_2", "a.png", "a.jpg", "a_mask", "a b", "a_b", "a/b", "../a", ".a", "a.", " a "),
    *("R&D <1>", '"a"', "#1", "é", "e\u0301", "ß", "SS", "caf\udce9", "caf\udce8", "a\x01", "a\nb"),
    *("classes", "labels", "train", "val", "data_report", "__MACOSX", "nul", "", "x" * 300),
    *("x" * 150 + "y" + "x" * 149, "猫" * 120),
]
_ODD_CHARACTERS = "aA0 .._-&<>'\"%#*?:;,[]{}\\/\t\r\n\x00\x1b\x7f\x85\u2028\ufeff\uffff\udcffé猫"


def odd_names(seed):
    """Names that each trouble some disk, list or parser, and then random ones."""
    rng = random.Random(seed)
    return _ODD_NAMES + ["".join(rng.choices(_ODD_CHARACTERS, k=4)) for _ in range(15)]


def detector(category_ids=(0, 1, 2)):
    return types.SimpleNamespace(class_names=NAMES, num_classes=3, category_ids=category_ids)


def objects(shift=0, has_masks=False):
    """An object of each class: one with a hole, one of two parts, and a plain one."""
    boxes = np.float32([[4, 4, 32, 32], [36, 6, 64, 34], [10, 40, 50, 58]])
    boxes[:, ::2] += shift
    prediction = {"boxes": boxes, "scores": np.float32([0.9, 0.8, 0.7]), "classes": np.arange(3)}
    if has_masks:
        prediction["instance_masks"] = masks = np.ones((3, 28, 28), np.float32)
        masks[0, 8:20, 8:20] = masks[1, 10:18] = 0
    return DetectionResult(prediction, Input(np.full((64, 128, 3), shift, np.uint8)), NAMES)


def write(task, model, format, folder, results, names=None):
    make = tasks.find(task).label_writer(model, format)
    with output_folder(folder) as output, writing_dataset(output, make) as writer:
        for name, result in zip(names or itertools.count(), results, strict=False):
            writer.add(str(name), result)
    return folder / "dataset"
