"""Hashes the content of each image and of its labels, to tell later what has changed.

A copy of the data has the same hashes, whatever its files' names, dates and order.
"""

import hashlib
import itertools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from zoo import console, files
from zoo.config.sections.data import DataConfig
from zoo.data import memo
from zoo.data.check.report import state_of
from zoo.data.readers.images.decoder import Half, Picture
from zoo.data.records import Dataset, Record
from zoo.data.sources.registered import is_registered
from zoo.errors import counted, first_few

Hashes = dict[str, np.ndarray]
"""For "train" and "val", uint64 `[N, 2]`: each record's hash of its image, and of its labels."""

_CHUNK_SIZE = 64


def cached_hashes(dataset: Dataset, config: DataConfig) -> Hashes:
    """Runs `hash_dataset`, unless none of the data's files has been written since it last ran."""
    if is_registered(config):  # Its labels may change without any file doing so.
        return hash_dataset(dataset)
    key = "hashes", config.model_dump_json(), bool(dataset.train), bool(dataset.val)
    return memo.cached_arrays(key, state_of(dataset, key), lambda: hash_dataset(dataset))


def hash_dataset(dataset: Dataset) -> Hashes:
    """Reads the splits that the data set has, which must have passed the check."""

    def hash_some(records: Sequence[Record]) -> list[tuple[int, int]]:
        return [(image_hash(r.image), _hash(*_labels(r, dataset))) for r in records]

    hashes = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for split, records in ("train", dataset.train), ("val", dataset.val):
            chunks = (records[n : n + _CHUNK_SIZE] for n in range(0, len(records), _CHUNK_SIZE))
            rows = itertools.chain.from_iterable(pool.map(hash_some, chunks))
            if tracked := list(console.track(rows, "Hashing the data", len(records))):
                hashes[split] = np.array(tracked, np.uint64)
    return hashes


def image_hash(picture: Picture) -> int:
    """Hashes an image's file."""
    return _hash(_content(picture))


def fingerprint(hashes: np.ndarray) -> str:
    """Makes one hash of a split's `[N, 2]`."""
    return f"{_hash(hashes[np.lexsort(hashes.T)].tobytes()):016x}"


def describe_changes(before: np.ndarray, now: np.ndarray, records: Sequence[Record]) -> list[str]:
    """Says how a split differs from what it was. It is empty if nothing has changed.

    Args:
        before: The split's earlier hashes, `[M, 2]`, and `now` those of `records`, `[N, 2]`.
    """
    if fingerprint(before) == fingerprint(now):
        return []
    is_added = ~np.isin(now[:, 0], before[:, 0])
    is_relabelled = ~is_added & ~np.isin(now[:, 0] ^ now[:, 1], before[:, 0] ^ before[:, 1])
    changes = []
    for is_changed, state in (is_relabelled, "other labels"), (is_added, "been added or edited"):
        if names := [records[index].name for index in np.flatnonzero(is_changed).tolist()]:
            count = counted(len(names), "image has", "images have")
            changes.append(f"{count} {state} ({first_few(names, 3)})")
    if removed := int(np.sum(~np.isin(before[:, 0], now[:, 0]))):
        changes.append(f"{counted(removed, 'image is', 'images are')} no longer there")
    return changes or ["copies of its images have been added or removed"]


def _content(picture: Picture) -> object:
    if isinstance(picture, Half):
        return _content(picture.path), picture.is_right
    return files.sha256(picture) if isinstance(picture, Path) else picture.read_bytes()


def _labels(record: Record, dataset: Dataset) -> Iterator[object]:
    """Yields the labels as they are read, so that saving a file again changes nothing."""
    if record.labelled_by:  # On another machine, the same model's labels may round differently.
        yield record.labelled_by
        return
    names = dataset.class_names
    yield sorted(names[label] for label in record.image_labels)
    if record.source is not None:
        yield _content(record.source)
    for maps in record.all_maps:
        yield from (np.ascontiguousarray(each).tobytes() for each in maps.read())
    if (objects := record.objects) is not None:
        masks = objects.masks() if objects.masks else [None] * len(objects.boxes)
        columns = objects.boxes, objects.is_crowd, objects.is_difficult, *objects.fields.values()
        classes = (names[label] for label in objects.classes)
        rows = zip(classes, masks, *(column.tolist() for column in columns), strict=True)
        yield sorted(map(ascii, rows))
        yield from () if objects.hidden is None else [objects.hidden.tolist()]


def _hash(*parts: object) -> int:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    return int.from_bytes(digest.digest()[:8])
