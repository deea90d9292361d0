"""Checks boxes and instance masks."""

import collections
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import scipy.spatial

from zoo.data import rle
from zoo.data.check.findings import Findings, Problem, absent_classes, summed
from zoo.data.objects import Objects
from zoo.data.records import Dataset, Record
from zoo.errors import UserError, counted, first_few

_OVERSHOOT = 0.05  # Of the image's side.
_SAME_PLACE = 0.95  # The IoU from which two boxes are taken to mark one object.
_SAME_MASK = 0.8  # Two outlines of one object differ more than their boxes do.
_NEIGHBOURS = 4  # A box is compared with this many of the nearest, and not with all.
_TINY_SIDE = 2
_WARNINGS = {
    "bad": "Dropping {} boxes that are empty, inverted or outside their image",
    "overshooting": "Some {} boxes reach well past their image, as if a corner were read as a size",
    "empty mask": "Some {} objects have an empty mask",
    "first pixels": "Not training on {} boxes in their image's first pixels, as fractions would be",
    "duplicate": "Some {} boxes are exact duplicates of another, and are trained on only once",
    "near duplicate": "Some {} boxes are near duplicates of another, as if drawn twice",
    "two classes": "Some {} boxes are drawn twice, with two classes",
    "tiny": "Some {} boxes are tiny, at most 2x2 pixels, as if from a stray click",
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
    masks = objects.masks_at(findings.size) if objects.masks else None
    is_object, is_duplicate = is_valid_box & ~objects.is_crowd, objects.is_duplicate(masks)
    is_used, is_in_first_pixels = is_object & ~is_duplicate, objects.is_in_first_pixels()
    findings.counts.update(objects.classes[is_used].tolist())
    findings.totals["crowds"] = int((objects.is_crowd & ~objects.is_difficult).sum())
    findings.totals["fractions"] = int((is_used & is_in_first_pixels).sum())
    usable = np.flatnonzero(is_used & ~is_in_first_pixels)
    sides = objects.boxes[usable, 2:] - objects.boxes[usable, :2]
    flagged = {
        "bad": ~is_valid_box,
        "overshooting": is_used & (objects.boxes > (1 + _OVERSHOOT) * limits).any(axis=1),
        "first pixels": is_used & is_in_first_pixels,
    }
    if masks is not None:
        flagged["empty mask"] = is_used & (rle.areas(masks) == 0)
    for kind, flags in flagged.items():
        if names := list(compress(objects.names, flags.tolist())):
            findings.entries[kind] = [f"{objects.source}, {name}" for name in names]

    def note(kind: str, *indices: int) -> None:
        names = " and ".join(objects.names[index] for index in indices)
        entry = f"{image} ({names} in {Path(objects.source).name})"
        findings.entries.setdefault(kind, []).append(entry)

    for index in np.flatnonzero(is_object & is_duplicate).tolist():
        note("duplicate", index)
    for index in usable[(sides <= _TINY_SIDE).all(axis=1)].tolist():
        note("tiny", index)
    for first, second in usable[_coinciding(objects.boxes[usable])].tolist():
        if masks is None or rle.iou(masks[first], masks[second]) >= _SAME_MASK:
            is_one_class = objects.classes[first] == objects.classes[second]
            note("near duplicate" if is_one_class else "two classes", first, second)


def _coinciding(boxes: np.ndarray) -> np.ndarray:
    """Returns the indices, `[P, 2]`, of the pairs among `[N, 4]` boxes that are nearly the same."""
    if len(boxes) < 2:
        return np.zeros((0, 2), int)
    nearest = scipy.spatial.KDTree(boxes).query(boxes, min(1 + _NEIGHBOURS, len(boxes)))[1]
    own, others = boxes[:, None], boxes[nearest]
    starts, ends = np.maximum(own, others)[..., :2], np.minimum(own, others)[..., 2:]
    shared = (ends - starts).clip(0).prod(axis=-1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=-1)
    rows, columns = np.nonzero(shared >= _SAME_PLACE * (areas[:, None] + areas[nearest] - shared))
    pairs = np.sort(np.stack([rows, nearest[rows, columns]], axis=1))
    return np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0)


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
        alike = _spelt_alike(dataset.class_names) if split == "train" else []
        return absent_classes(split, absent) + alike
    return [Problem("error", message)]


def _spelt_alike(class_names: Sequence[str]) -> list[Problem]:
    spellings = collections.defaultdict(list)
    for name in class_names:
        spellings[unicodedata.normalize("NFKC", name).casefold().strip(". ")].append(repr(name))
    alike = [" and ".join(names) for names in spellings.values() if len(names) > 1]
    message = (
        f"Some classes are spelt almost alike, and are learnt apart: {first_few(alike)}. If they "
        "are one class, correct the labels."
    )
    return [Problem("warning", message)] if alike else []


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
