"""The checks of per-pixel labels: classes, instances and depth."""

import collections

import numpy as np

from zoo.data.check.findings import Findings, Problem, absent_classes
from zoo.data.records import Dataset, Maps
from zoo.errors import UserError, first_few


def inspect(maps: Maps, dataset: Dataset, found: Findings) -> None:
    arrays = dict(zip(maps.keys, maps.read(), strict=True))
    size = arrays[maps.keys[0]].shape
    with found.blaming(maps.source):
        if found.size not in (None, size):
            assert found.size is not None
            raise UserError(
                f"{maps.source} is {size[1]}x{size[0]} pixels, but its image is "
                f"{found.size[1]}x{found.size[0]} when upright. Export it at that size."
            )
    if "depth" in arrays:
        found.depths = int(np.sum(arrays["depth"] > 0))
        found.too_deep = int(np.sum(arrays["depth"] > dataset.max_depth))
    if "mask" in arrays:
        _count_classes(arrays["mask"], maps.source, dataset, found)
    if "instances" in arrays:
        _inspect_instances(arrays["mask"], arrays["instances"], maps.source, dataset)


def _count_classes(mask: np.ndarray, source: object, dataset: Dataset, found: Findings) -> None:
    labels, counts = np.unique(mask, return_counts=True)
    found.counts.update(dict(zip(labels.tolist(), counts.tolist(), strict=True)))
    found.counts.pop(dataset.ignore_label, None)
    if strays := [label for label in found.counts if not 0 <= label < dataset.num_classes]:
        raise UserError(
            f"{source} has the label {first_few(map(str, strays))}, but the classes are 0 to "
            f"{dataset.num_classes - 1} and {dataset.ignore_label} is ignored. Correct the mask, "
            "or set --class_names or data.ignore_label."
        )


def _inspect_instances(
    mask: np.ndarray, instances: np.ndarray, source: object, dataset: Dataset
) -> None:
    numbered = set(np.unique(mask[instances > 0]).tolist()) - {dataset.ignore_label}
    if stuff := sorted(numbered.difference(dataset.things or ())):
        raise UserError(
            f"{source} has instances of {first_few(dataset.class_names[each] for each in stuff)}, "
            "which is stuff. Add it to data.things, or check data.description."
        )
    if (highest := instances.max()) >= dataset.divisor:
        raise UserError(
            f"{source} has the instance {highest}, and the divisor {dataset.divisor} allows "
            f"{dataset.divisor - 1}. Raise data.divisor."
        )


def depth_problems(split: str, findings: list[Findings], dataset: Dataset) -> list[Problem]:
    known, too_deep = sum(f.depths for f in findings), sum(f.too_deep for f in findings)
    if not known:
        return [Problem("error", f"No pixel of the {split} split has a depth. Check its maps.")]
    message = (
        f"{too_deep / known:.0%} of the {split} depths are beyond {dataset.max_depth:g} m, which "
        "the model cannot predict. Check data.depth_scale and data.max_depth."
    )
    return [Problem("warning", message)] if too_deep > known / 100 else []


def class_problems(split: str, pixels: collections.Counter[int], dataset: Dataset) -> list[Problem]:
    if dataset.max_depth and not pixels:  # Depth alone is something to learn.
        return []
    if len(pixels) < (2 if split == "train" else 1):
        message = (
            f"Apart from the ignored {dataset.ignore_label}, the {split} masks hold only "
            f"{list(pixels)}, which is too few. If {dataset.ignore_label} marks your objects, "
            "save them as 1 instead."
        )
        return [Problem("error", message)]
    seen = {*pixels, dataset.ignore_label}
    return absent_classes(split, [n for i, n in enumerate(dataset.class_names) if i not in seen])
