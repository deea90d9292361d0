"""Inspects each image in a thread, and gathers the findings by split."""

import collections
import dataclasses
import hashlib
import itertools
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from zoo import console
from zoo.data import duplicates, memo
from zoo.data.check import leaks, masks, objects
from zoo.data.check.findings import Findings, Problem, absent_classes, summed
from zoo.data.clips import size_change
from zoo.data.readers.images.decoder import read_image, reduced_jpeg, storage_of
from zoo.data.readers.images.decoding import PLAIN
from zoo.data.readers.layout.finding import walk
from zoo.data.records import Dataset, Record
from zoo.errors import counted, first_few

_DARK, _DIM = 16, 128
_CHUNK_SIZE = 8
_MAX_FULLY_DECODED = 10_000  # Past this, JPEGs are decoded at 1/8 size. Damage still shows.


def cached_check(dataset: Dataset, settings: object) -> dict[str, Any]:
    """Runs `check_dataset`, unless it has passed on the same files with the same `settings`."""
    return memo.cached_json(
        state_of(dataset, settings),
        lambda: check_dataset(dataset),
        lambda report: all(problem["severity"] != "error" for problem in report["problems"]),
    )


def state_of(dataset: Dataset, settings: object) -> str:
    """Returns a hash that changes with the settings, or if any of the data's files is written."""
    records = [*dataset.train, *dataset.val]
    walked = (listing for root in dataset.roots for listing in walk(root))
    paths = [f"{folder}{os.sep}{name}" for folder, names in walked for name in names]
    # Lists and patterns may lead out of the data set's folder.
    paths += (str(path) for r in records for path in (r.image, r.mask) if isinstance(path, Path))
    paths += (record.objects.source for record in records if record.objects)
    paths += map(str, dataset.files)
    split = len(dataset.train), [record.name for record in dataset.val], dataset.notes
    key = settings, split, dataset.class_names, records[0].keys, dataset.things, dataset.divisor
    teachers = list(dict.fromkeys(record.labelled_by for record in records))
    state = (
        key,
        teachers,
        dataset.ignore_label,
        dataset.max_depth,
        memo.fingerprint(dict.fromkeys(paths)),
    )
    return hashlib.sha256(ascii(state).encode()).hexdigest()


def check_dataset(dataset: Dataset) -> dict[str, Any]:
    """Returns the contents of `data_report.json`: "splits" and "problems"."""
    unique = list(dict.fromkeys([*dataset.train, *dataset.val]))
    is_large = len(unique) > _MAX_FULLY_DECODED

    def inspect_some(first: int) -> list[Findings]:
        return [
            _inspect(record, dataset, is_large) for record in unique[first : first + _CHUNK_SIZE]
        ]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts = pool.map(inspect_some, range(0, len(unique), _CHUNK_SIZE))
        results = itertools.chain.from_iterable(parts)
        tracked = console.track(results, "Checking the data", len(unique))
        findings = dict(zip(unique, tracked, strict=True))

    problems = [problem for image in findings.values() for problem in image.problems]
    problems += _changes_of_size(findings)

    def counts_of(records: Sequence[Record]) -> dict[str, Any]:
        counts = summed(findings[record] for record in records).counts
        classes = {name: counts[label] for label, name in enumerate(dataset.class_names)}
        return {"images": len(records), "classes": classes}

    splits = {}
    for split, records in ("train", dataset.train), ("val", dataset.val):
        if not records:
            continue
        splits[split] = counts_of(records)
        if by_model := [record for record in records if record.labelled_by]:
            splits[split]["model_labelled"] = counts_of(by_model)
        # Where people have labelled some, the warnings are about those, which they can correct.
        records = [record for record in records if not record.labelled_by] or records
        whole, classes = summed(findings[r] for r in records), counts_of(records)["classes"]
        has_objects = records[0].objects is not None
        has_labels = has_objects or records[0].all_maps
        if has_labels and not any(problem.severity == "error" for problem in problems):
            problems += (objects if has_objects else masks).split_problems(split, whole, dataset)
        elif not has_labels and whole.counts:
            problems += absent_classes(
                split, [name for name, count in classes.items() if not count]
            )
        if has_objects:
            own = {record: findings[record] for record in records}
            splits[split]["bad_boxes"] = summed(own.values()).entries.get("bad", [])
            problems += objects.object_warnings(split, own, dataset.max_objects)
    problems += _repeats(dataset.val) + leaks.problems(dataset, findings)
    problems += _darkness(findings) + _bands(findings)
    problems += [Problem("warning", note) for note in dataset.notes]
    return {"splits": splits, "problems": [dataclasses.asdict(problem) for problem in problems]}


def _inspect(record: Record, dataset: Dataset, is_large: bool) -> Findings:
    if record.errors:
        map_source = next((str(maps.source) for maps in record.maps), None)
        source = record.objects.source if record.objects else map_source
        return Findings([Problem("error", message, source) for message in record.errors])
    findings = Findings()
    with findings.recording_errors(record.image):
        _inspect_image(record, findings, is_large)
    findings.counts.update(record.image_labels)
    if record.source is not None and not findings.problems:
        with findings.recording_errors(record.source):
            read_image(record.source, record.decoding)
    for maps in record.all_maps:
        with findings.recording_errors(maps.source):
            masks.inspect(maps, dataset, findings)
    if record.objects is not None:
        with findings.recording_errors(record.objects.source):
            objects.inspect(record.objects, record.image, findings)
    return findings


def _inspect_image(record: Record, findings: Findings, is_large: bool) -> None:
    reduced = reduced_jpeg(record.image) if is_large and record.decoding == PLAIN else None
    if reduced and reduced[0].max() >= _DARK:  # Small bright spots would be averaged away.
        image, findings.size = reduced
    else:
        image, storage = record.read_image(), storage_of(record.image)
        findings.size = image.shape[:2]
        findings.is_deep = storage.is_deep and record.decoding.value_range is None
        findings.totals["further bands"] = storage.extra_bands * (record.decoding.bands is None)
    findings.digest = duplicates.pixel_digest(image)
    findings.brightest = int(image.max())


def _changes_of_size(findings: dict[Record, Findings]) -> list[Problem]:
    sizes: dict[str, tuple[int, int]] = {}
    problems = []
    for record, image in findings.items():
        if record.clip and image.size and sizes.setdefault(record.clip, image.size) != image.size:
            message = size_change(record.image, image.size, sizes[record.clip])
            problems.append(Problem("error", message, str(record.image)))
    return problems


def _darkness(findings: dict[Record, Findings]) -> list[Problem]:
    deep = [image.brightest for image in findings.values() if image.is_deep]
    if deep and max(deep) < _DIM:
        message = (
            f"The 16-bit images ({len(deep)}) use little of their range, so they are dim or nearly "
            f"black, with {counted(max(deep) + 1, 'level')}. To stretch them, --set "
            f"'data.value_range=[0, {256 * max(deep) + 255}]'."
        )
        return [Problem("warning", message)]
    dark = [str(record.image) for record, image in findings.items() if image.brightest < _DARK]
    message = f"{counted(len(dark), 'image is', 'images are')} nearly black: {first_few(dark)}."
    return [Problem("warning", message)] if dark else []


def _bands(findings: dict[Record, Findings]) -> list[Problem]:
    wide = [
        str(record.image) for record, image in findings.items() if image.totals["further bands"]
    ]
    message = (
        f"{counted(len(wide), 'image has', 'images have')} further bands, which are not used: "
        f"{first_few(wide, 3)}. A model takes 1 or 3 bands. Choose others, or confirm these with "
        "--set 'data.bands=[1, 2, 3]'."
    )
    return [Problem("warning", message)] if wide else []


def _repeats(records: Sequence[Record]) -> list[Problem]:
    uses = collections.Counter(record.name for record in records)
    repeated = [name for name, count in uses.items() if count > 1]
    message = f"The validation split lists {first_few(repeated)} twice. Remove the repeats."
    return [Problem("warning", message)] if repeated else []
