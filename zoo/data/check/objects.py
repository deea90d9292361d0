"""The checks of boxes and instance masks."""

import collections
from collections.abc import Mapping
from itertools import compress

from zoo.data.check.findings import Findings, Problem, absent_classes
from zoo.data.objects import Objects
from zoo.data.records import Dataset, Record
from zoo.errors import UserError, first_few


def inspect(objects: Objects, image: object, found: Findings) -> None:
    if found.size is None:
        return
    if objects.size not in (None, found.size):
        assert objects.size is not None
        is_turned = objects.size == found.size[::-1]
        advice = "Label it upright, or remove its EXIF rotation." if is_turned else "Correct that."
        raise UserError(
            f"{objects.source} says that {image} is {objects.size[1]}x{objects.size[0]} pixels, "
            f"but upright it is {found.size[1]}x{found.size[0]}. {advice}"
        )
    is_sound = objects.is_sound(found.size)
    found.counts.update(objects.classes[is_sound & ~objects.is_crowd].tolist())
    found.bad_boxes = [f"{objects.source}, {name}" for name in compress(objects.names, ~is_sound)]
    if objects.masks is not None:
        objects.masks_at(found.size)


def class_problems(split: str, counts: collections.Counter[int], dataset: Dataset) -> list[Problem]:
    if not counts:
        message = (
            f"The {split} split has no object apart from crowds and bad boxes. If your tool "
            "marked ordinary objects as crowds, set their iscrowd to 0."
        )
        return [Problem("error", message)]
    return absent_classes(split, [n for i, n in enumerate(dataset.class_names) if i not in counts])


def dropped_objects(split: str, findings: Mapping[Record, Findings], cap: int) -> list[Problem]:
    """Says what training or scoring will leave out."""
    messages = []
    if bad := [entry for each in findings.values() for entry in each.bad_boxes]:
        messages.append(
            f"Dropping {len(bad)} {split} boxes that are empty, inverted or outside their image: "
            f"{first_few(bad)}."
        )
    totals = {record.name: each.counts.total() for record, each in findings.items()}
    if full := [name for name, total in totals.items() if total > cap]:
        effect = "sit out each step" if split == "train" else "cannot be found"
        messages.append(
            f"{len(full)} {split} images have over {cap} objects ({first_few(full)}), so "
            f"{sum(totals[name] - cap for name in full)} objects {effect}. "
            f"--set data.max_objects={max(totals.values())} keeps them all."
        )
    return [Problem("warning", message) for message in messages]
