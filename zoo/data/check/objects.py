"""Checks boxes and instance masks."""

from collections.abc import Mapping
from itertools import compress

import numpy as np

from zoo.data import rle
from zoo.data.check.findings import Findings, Problem, absent_classes, summed
from zoo.data.objects import Objects
from zoo.data.records import Dataset, Record
from zoo.errors import UserError, counted, first_few

_OVERSHOOT = 0.05  # Of the image's side.
_WARNINGS = {
    "bad": "Dropping {} boxes that are empty, inverted or outside their image",
    "overshooting": "Some {} boxes reach well past their image, as if a corner were read as a size",
    "empty mask": "Some {} objects have an empty mask",
}
_USUAL_CROWDS = 0.03  # In COCO, one object in a hundred.


def inspect(objects: Objects, image: object, findings: Findings) -> None:
    if findings.size is None:
        return
    if objects.size not in (None, findings.size):
        assert objects.size is not None
        is_turned = objects.size == findings.size[::-1]
        advice = "Label it upright, or remove its EXIF rotation." if is_turned else "Correct that."
        raise UserError(
            f"{objects.source} says that {image} is {objects.size[1]}x{objects.size[0]} pixels, "
            f"but upright it is {findings.size[1]}x{findings.size[0]}. {advice}"
        )
    is_valid_box, limits = objects.is_valid_box(findings.size), np.array(findings.size[::-1] * 2)
    is_used = is_valid_box & ~objects.is_crowd
    findings.counts.update(objects.classes[is_used].tolist())
    findings.totals["crowds"] = int(objects.is_crowd.sum())
    findings.totals["fractions"] = int((is_used & (objects.boxes <= 2).all(axis=1)).sum())
    flagged = {
        "bad": ~is_valid_box,
        "overshooting": is_used & (objects.boxes > (1 + _OVERSHOOT) * limits).any(axis=1),
    }
    if objects.masks is not None:
        flagged["empty mask"] = is_used & (rle.areas(objects.masks_at(findings.size)) == 0)
    for kind, flags in flagged.items():
        if names := list(compress(objects.names, flags.tolist())):
            findings.entries[kind] = [f"{objects.source}, {name}" for name in names]


def split_problems(split: str, whole: Findings, dataset: Dataset) -> list[Problem]:
    count = whole.counts.total()
    if not count:
        message = (
            f"The {split} split has no object apart from crowds and bad boxes. If your tool "
            "marked ordinary objects as crowds, as CVAT does masks, --set "
            "data.crowds_as_objects=true."
        )
    elif whole.totals["fractions"] == count:
        message = f"All {split} boxes lie within their image's first pixels. Give them in pixels."
    elif len(whole.entries.get("empty mask", ())) == count:
        message = (
            f"All {split} masks are empty. Give polygons in pixels, or use a model without masks, "
            "such as FasterRCNN."
        )
    else:
        absent = [name for i, name in enumerate(dataset.class_names) if i not in whole.counts]
        return absent_classes(split, absent)
    return [Problem("error", message)]


def object_warnings(split: str, findings: Mapping[Record, Findings], cap: int) -> list[Problem]:
    """Says what training or scoring will leave out, or may learn wrongly from."""
    whole = summed(findings.values())
    entries, crowds = whole.entries, whole.totals["crowds"]
    messages = [
        f"{text.format(split)} ({len(entries[kind])}): {first_few(entries[kind])}."
        for kind, text in _WARNINGS.items()
        if entries.get(kind)
    ]
    if crowds > _USUAL_CROWDS * whole.counts.total() > 0:
        messages.append(
            f"{counted(crowds, f'{split} object is', f'{split} objects are')} marked as crowds, "
            "which are neither trained on nor scored. CVAT marks its brush and SAM masks as "
            "crowds. To use them, --set data.crowds_as_objects=true."
        )
    totals = {record.name: image.counts.total() for record, image in findings.items()}
    if full := [name for name, total in totals.items() if total > cap]:
        effect = "are left out of each step" if split == "train" else "cannot be found"
        messages.append(
            f"{counted(len(full), f'{split} image has', f'{split} images have')} over "
            f"{counted(cap, 'object')} ({first_few(full)}). The objects over that limit "
            f"({sum(totals[name] - cap for name in full)}) {effect}. "
            f"--set data.max_objects={max(totals.values())} keeps them all."
        )
    return [Problem("warning", message) for message in messages]
