"""Finds the splits within records that a reader has listed as one, whatever their format."""

import collections
import dataclasses
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from zoo.config.sections.data import DataConfig
from zoo.data.readers.layout.split_lists import Division, FurtherSplitLists, RecordIndex, SplitLists
from zoo.data.readers.layout.split_names import (
    kind_of,
    split_column,
    splits_in_file_names,
    splits_in_folders,
)
from zoo.data.readers.tables import first_rows, image_column, read_rows
from zoo.data.records import Listing, Record

_MAX_TABLES = 20


def divide(root: Path, name: str, whole: Listing, config: DataConfig) -> Division | None:
    """Divides the stored split `name` by lists, or else by what its labels and paths say."""
    files = [record.image_file for record in whole.records]
    if not files or None in files:
        return None
    is_named = bool(kind_of(name))
    further = FurtherSplitLists(root, whole, config)
    for lists in [further] if is_named else [SplitLists(root, whole, config), further]:
        if lists.are_found:
            if (division := lists.divide()) and (not is_named or _has_two_kinds(division.splits)):
                return division
            break

    table, by_table = _splits_in_a_table(further.tables[:_MAX_TABLES], further.index, whole)
    by_labels = [record.split for record in whole.records]
    sources = zip(by_table, by_labels, _splits_in_paths(root, whole), strict=True)
    splits = [next(filter(None, own), None) for own in sources]
    if all(split is None or kind_of(split) == "train" for split in splits):
        return None
    parts = {
        split: dataclasses.replace(whole, records=records)
        for split, records in _by_split(whole.records, splits).items()
    }
    if table is None:
        return Division("the label file" if any(by_labels) else "the images' paths", parts)
    return Division(f"a column of {table.name}", parts, [table])


def _has_two_kinds(names: Collection[str]) -> bool:
    return len(set(map(kind_of, names))) > 1


def _by_split(records: Sequence[Record], splits: Sequence[str | None]) -> dict[str, list[Record]]:
    """Joins the spellings of a split. An image for which nothing names a split is trained on."""
    words = collections.defaultdict(list)
    for word in dict.fromkeys(filter(None, splits)):
        words[kind_of(word) or word].append(word)
    names: dict[str | None, str] = {
        word: word if len(own) == 1 else kind for kind, own in words.items() for word in own
    }
    names[None] = names[words["train"][0]] if "train" in words else "train"
    parts = collections.defaultdict(list)
    for record, split in zip(records, splits, strict=True):
        parts[names[split]].append(record)
    return parts


def _splits_in_a_table(
    tables: Sequence[Path], index: RecordIndex, whole: Listing
) -> tuple[Path | None, list[str | None]]:
    """Returns the first table with a column of splits for these images, and each one's split."""
    classes = {name.lower() for name in whole.categories}
    for path in tables:
        if not split_column(first_rows(path)):
            continue
        column = split_column(rows := read_rows(path))
        if column is None or set(column.splits.values()) <= classes:
            continue
        if (images := image_column(rows, lambda cell: index.find(cell) is not None)) is None:
            continue
        stated = collections.defaultdict(set)
        for line, cells in rows:
            if line in column.splits and images < len(cells):
                stated[index.find(cells[images], path)].add(column.splits[line])
        # A name that is in two splits stands for two images, which only their folders tell apart.
        splits = [own.pop() if len(own := stated[n]) == 1 else None for n in range(index.size)]
        kinds = {kind_of(split) for split in splits if split}
        # One word on most images, as in a column of `valid`, says something else about them.
        if "train" in kinds or len(kinds) > 1 or 0 < 2 * sum(map(bool, splits)) <= index.size:
            return path, splits
    return None, [None] * index.size


def _splits_in_paths(root: Path, whole: Listing) -> list[str | None]:
    """Returns the split that each image's path names. Only the part below `root` counts."""
    start = os.path.join(os.path.abspath(root), "")  # noqa: PTH100, PTH118
    files = (os.path.abspath(str(record.image)) for record in whole.records)  # noqa: PTH100
    paths = [
        file.removeprefix(start).split(os.sep) if file.startswith(start) else [Path(file).name]  # noqa: PTH206
        for file in files
    ]
    names = [name.lower() for name in whole.categories]
    every = set(names)

    def classes(record: Record) -> Collection[str]:
        return {names[label] for label in record.classes if 0 <= label < len(names)} or every

    splits = splits_in_folders([path[:-1] for path in paths], list(map(classes, whole.records)))
    if not any(splits):
        splits = splits_in_file_names([path[-1] for path in paths])
    return [None] * len(paths) if _are_classes(splits, whole.records) else splits


def _are_classes(splits: Sequence[str | None], records: Sequence[Record]) -> bool:
    """Tells whether each word marks the images of one class, as `valid/` beside `invalid/` does."""
    pairs = {(split, record.image_labels) for split, record in zip(splits, records, strict=True)}
    by_split = collections.Counter(split for split, _ in pairs)
    by_labels = collections.Counter(labels for _, labels in pairs)
    named = ((split, labels) for split, labels in pairs if split)
    return all(labels and by_split[split] == by_labels[labels] == 1 for split, labels in named)
