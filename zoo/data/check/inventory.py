"""Accounts for each file under the data folder: it is used, or counted under a reason."""

import collections
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo.data.check.findings import Problem
from zoo.data.readers.classes.class_lists import CLASS_FILES
from zoo.data.readers.images.decoder import is_image
from zoo.data.readers.layout.finding import HIDDEN, is_run, walk
from zoo.data.readers.layout.pairing import LABEL_WORDS, SPLIT_WORD
from zoo.data.readers.layout.split_lists import is_split_list, listed_names
from zoo.data.records import Dataset, Record
from zoo.errors import first_few

_LABEL_SUFFIXES = (".txt", ".xml", ".json", ".csv", ".mat", ".tfrecord", ".record")
_SYSTEM = ("thumbs.db", "desktop.ini")
_OTHER_SPLIT = "in a split that is not used"
_PICTURES = "unused pictures"
_LABELS = "unused files that may hold labels"


def inventory(dataset: Dataset, folder: Path | None) -> tuple[dict[str, Any], list[Problem]]:
    """The report's "files", and a warning of any that look like data."""
    roots = [Path(os.path.abspath(each)) for each in (folder, *dataset.roots) if each]  # noqa: PTH100
    roots = [r for r in dict.fromkeys(roots) if not any(other in r.parents for other in roots)]
    named = {str(each) for record in (*dataset.train, *dataset.val) for each in _files_of(record)}
    used = {os.path.abspath(each) for each in (*named, *map(str, dataset.files))}  # noqa: PTH100
    by_reason: dict[str, list[str]] = collections.defaultdict(list)
    count = 0
    for root in roots:
        visible = [f"{folder}{os.sep}{name}" for folder, names in walk(root) for name in names]
        start = len(str(root)) + 1
        own = [each[start:] for each in visible if each in used]
        unused = [Path(each) for each in visible if each not in used]
        count += len(own)
        splits = {word.lower() for word in set(SPLIT_WORD.findall("\n".join(own)))}
        stems = {each.rpartition(os.sep)[2].rsplit(".", 1)[0] for each in own}
        lists = (each for each in unused if is_split_list(each) and "train" not in each.name)
        listed = {name for each in lists for name in listed_names(each)}
        for path in unused:
            reason = _reason(path, root, splits)
            is_labels = reason == _LABELS or re.search(LABEL_WORDS, path.parent.name, re.I)
            if reason in (_PICTURES, _LABELS) and path.stem in listed and path.stem not in stems:
                reason = _OTHER_SPLIT
            elif reason in (_PICTURES, _LABELS) and is_labels and path.stem in stems:
                reason = "further labels of images that are used"
            by_reason[reason].append(str(path.relative_to(root)))
        for reason, path in _passed_over(root):
            by_reason[reason].append(str(path.relative_to(root)))
    others = {k: {"count": len(v), "examples": v[:5]} for k, v in by_reason.items()}
    problems = [
        Problem("warning", f"{reason.capitalize()} ({len(names)}): {_by_folder(names)}.")
        for reason in (_PICTURES, _LABELS)
        if (names := by_reason.get(reason))
    ]
    return {"used": count, "others": others}, problems


def _files_of(record: Record) -> Iterator[Path | str]:
    sources = [record.image, record.source, *(each.source for each in record.all_maps)]
    for each in (*sources, *record.more_masks, *record.other_files):
        each = getattr(getattr(each, "example", each), "path", each)  # What is packed in a file.
        if isinstance(each, Path | str):
            yield each
    if record.objects is not None:
        yield record.objects.source


def _reason(path: Path, root: Path, used_splits: set[str]) -> str:
    name, relative = path.name.lower(), str(path.relative_to(root))
    if name in _SYSTEM:
        return "hidden, or the system's"
    is_list = (
        path.name in CLASS_FILES
        or (is_split_list(path) and path.suffix != ".csv")
        or "ImageSets" in path.parts
    )
    if is_list or name.endswith((".yaml", ".yml", ".data", ".pbtxt")):
        return "lists of classes or splits, and descriptions"
    if name.startswith(("readme", "licen")):
        return "of another kind"
    words = {each.lower() for each in SPLIT_WORD.findall(relative)}
    if words and used_splits and words.isdisjoint(used_splits):
        return _OTHER_SPLIT
    if is_image(path):
        return _PICTURES
    return _LABELS if name.endswith(_LABEL_SUFFIXES) else "of another kind"


def _passed_over(root: Path) -> Iterator[tuple[str, Path]]:
    """What no reader looks at."""
    for parent, folders, names in os.walk(root):
        for name in [*folders, *(each for each in names if each.startswith(HIDDEN))]:
            path = Path(parent, name)
            is_hidden = name.startswith(HIDDEN)
            if is_hidden or (name in folders and is_run(path)):
                inner = (Path(p, n) for p, _, own in os.walk(path) for n in own)
                reason = "hidden, or the system's" if is_hidden else "in a run"
                yield from ((reason, each) for each in (inner if name in folders else [path]))
                folders[:] = [each for each in folders if each != name]


def _by_folder(names: list[str]) -> str:
    folders = collections.defaultdict(list)
    for name in names:
        folders[Path(name).parent].append(name)
    largest = sorted(folders.items(), key=lambda each: -len(each[1]))
    return first_few(
        own[0] if len(own) == 1 else f"{len(own)} in {folder}/" for folder, own in largest
    )
