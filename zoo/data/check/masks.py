"""Checks per-pixel labels: classes, instances and depth."""

import numpy as np

from zoo.data.check.findings import Findings, Problem, absent_classes
from zoo.data.records import Dataset, Maps
from zoo.errors import UserError, first_few


def inspect(maps: Maps, dataset: Dataset, findings: Findings) -> None:
    arrays = dict(zip(maps.keys, maps.read(), strict=True))
    size = arrays[maps.keys[0]].shape
    with findings.recording_errors(maps.source):
        if findings.size not in (None, size):
            assert findings.size is not None
            raise UserError(
                f"{maps.source} is {size[1]}x{size[0]} pixels, but its image is "
                f"{findings.size[1]}x{findings.size[0]} when upright. Export it at that size."
            )
    if "depth" in arrays:
        findings.totals["depths"] = int(np.sum(arrays["depth"] > 0))
        findings.totals["too deep"] = int(np.sum(arrays["depth"] > dataset.max_depth))
    if "mask" in arrays:
        _count_classes(arrays["mask"], maps.source, dataset, findings)
    if "instances" in arrays:
        _inspect_instances(arrays["mask"], arrays["instances"], maps.source, dataset)
        findings.totals["images with instances"] = int(arrays["instances"].any())


def _count_classes(mask: np.ndarray, source: object, dataset: Dataset, findings: Findings) -> None:
    labels, counts = np.unique(mask, return_counts=True)
    findings.counts.update(dict(zip(labels.tolist(), counts.tolist(), strict=True)))
    findings.counts.pop(dataset.ignore_label, None)
    if strays := [label for label in findings.counts if not 0 <= label < dataset.num_classes]:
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
            f"{source} has instances of {first_few(dataset.class_names[n] for n in stuff)}, "
            "which is stuff: a class without instances. Add it to data.things, or check "
            "data.description."
        )
    if (highest := instances.max()) >= dataset.divisor:
        raise UserError(
            f"{source} has the instance {highest}, but instance numbers must stay below the "
            f"divisor, {dataset.divisor}. Raise data.divisor."
        )


def split_problems(split: str, whole: Findings, dataset: Dataset) -> list[Problem]:
    if message := _nothing_to_learn(split, whole, dataset):
        return [Problem("error", message)]
    seen = {*whole.counts, dataset.ignore_label}
    absent = [name for label, name in enumerate(dataset.class_names) if label not in seen]
    problems = absent_classes(split, absent) if whole.counts else []
    if (share := whole.totals["too deep"] / max(whole.totals["depths"], 1)) > 0.01:
        message = (
            f"{share:.0%} of the {split} depths are beyond {dataset.max_depth:g} m, which the "
            "model cannot predict. Check data.depth_scale and data.max_depth."
        )
        problems.append(Problem("warning", message))
    return problems


def _nothing_to_learn(split: str, whole: Findings, dataset: Dataset) -> str | None:
    pixels = whole.counts
    if dataset.max_depth and not whole.totals["depths"]:
        return f"No pixel of the {split} split has a depth. Check its maps."
    if dataset.things is not None and not pixels:
        advice = "To learn depth alone, use the video recipe with --model_name=ViPDeepLab."
        return None if dataset.max_depth else f"No pixel of the {split} split has a class. {advice}"
    if dataset.things is not None and len(pixels) < 2 and split == "train":
        only = dataset.class_names[next(iter(pixels))]
        return f"The train split has only the class {only}. Label another, or the background."
    if len(pixels) < (2 if split == "train" else 1):
        advice = f" If {dataset.ignore_label} marks your objects, --set data.mask_format=binary."
        has_files = any(record.mask for record in (*dataset.train[:1], *dataset.val[:1]))
        return (
            f"Apart from the ignored {dataset.ignore_label}, the {split} masks hold only "
            f"{list(pixels)}, which is too few.{advice * has_files}"
        )
    if pixels.keys() & set(dataset.things or ()) and not whole.totals["images with instances"]:
        return (
            f"The things of the {split} split have no instances, so all of them count as crowds. "
            "Number the instances from 1, or check data.things and data.crowds_as_objects."
        )
    return None
