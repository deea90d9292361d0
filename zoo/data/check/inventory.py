"""Accounts for each file under the data folder: it is used, or counted under a reason."""

import collections
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo.data.check.findings import Problem
from zoo.data.readers.classes.class_lists import CLASS_FILES
from zoo.data.readers.images.decoder import is_image, is_unreadable_picture
from zoo.data.readers.layout.finding import HIDDEN, LABEL_SUFFIXES, is_run, walk
from zoo.data.readers.layout.pairing import LABEL_WORDS, SPLIT_WORD
from zoo.data.readers.layout.split_lists import is_split_list, listed_names
from zoo.data.records import Dataset, Record
from zoo.errors import counted, first_few

_log = logging.getLogger(__name__)

_SYSTEM = ("thumbs.db", "desktop.ini")
# Why a file is not read as an image or its labels: the words for one such file, and for several.
_Reason = tuple[str, str]
_OTHER_SPLIT = "file of an unused split", "files of unused splits"
_PICTURES = "unused picture", "unused pictures"
_UNREADABLE = "picture in a format that cannot be read", "pictures in formats that cannot be read"
_LABELS = "unused file that may hold labels", "unused files that may hold labels"
_MORE_LABELS = "unused label file of a used image", "unused label files of used images"
_METADATA = "class list, split list or settings file", "class lists, split lists or settings files"
_HIDDEN = "hidden or system file", "hidden or system files"
_OF_A_RUN = "file of a training run", "files of training runs"
_UNRELATED = "file of another type", "files of other types"


def inventory(dataset: Dataset, folder: Path | None) -> tuple[dict[str, Any], list[Problem]]:
    """Logs and returns the report's "files", and warnings about unused images and labels."""
    roots = [Path(os.path.abspath(root)) for root in (folder, *dataset.roots) if root]  # noqa: PTH100
    roots = [r for r in dict.fromkeys(roots) if not any(other in r.parents for other in roots)]
    named = {str(path) for record in (*dataset.train, *dataset.val) for path in _files_of(record)}
    used = {os.path.abspath(path) for path in (*named, *map(str, dataset.files))}  # noqa: PTH100
    of_others = {os.path.abspath(path) for record in dataset.unused for path in _files_of(record)}  # noqa: PTH100
    by_reason: dict[_Reason, list[str]] = collections.defaultdict(list)
    count = 0
    for root in roots:
        visible = [f"{folder}{os.sep}{name}" for folder, names in walk(root) for name in names]
        start = len(str(root)) + 1
        own = [path[start:] for path in visible if path in used]
        unused = [Path(path) for path in visible if path not in used]
        count += len(own)
        splits = {word.lower() for word in set(SPLIT_WORD.findall("\n".join(own)))}
        stems = {path.rpartition(os.sep)[2].rsplit(".", 1)[0] for path in own}
        lists = (path for path in unused if is_split_list(path) and "train" not in path.name)
        listed = {name for split_list in lists for name in listed_names(split_list)}
        for path in unused:
            reason = _OTHER_SPLIT if str(path) in of_others else _reason(path, root, splits)
            is_labels = reason == _LABELS or re.search(LABEL_WORDS, path.parent.name, re.I)
            if reason in (_PICTURES, _LABELS) and path.stem in listed and path.stem not in stems:
                reason = _OTHER_SPLIT
            elif reason in (_PICTURES, _LABELS) and is_labels and path.stem in stems:
                reason = _MORE_LABELS
            by_reason[reason].append(str(path.relative_to(root)))
        for reason, path in _passed_over(root):
            by_reason[reason].append(str(path.relative_to(root)))
    others = {plural: {"count": len(v), "examples": v[:5]} for (_, plural), v in by_reason.items()}
    problems = [
        Problem("warning", f"{reason[1].capitalize()} ({len(names)}): {_by_folder(names)}.")
        for reason in (_PICTURES, _UNREADABLE, _LABELS)
        if (names := by_reason.get(reason))
    ]
    counts = (counted(len(names), *reason) for reason, names in by_reason.items())
    _log.info("      %s", "; ".join([f"{counted(count, 'file')} used", *counts]))
    return {"used": count, "others": others}, problems


def _files_of(record: Record) -> Iterator[Path | str]:
    sources = [record.image, record.source, *(maps.source for maps in record.all_maps)]
    for source in (*sources, *record.more_masks, *record.other_files):
        # A picture may be a part of a file: a TFRecord's example, or half of a pair.
        source = getattr(getattr(source, "example", source), "path", source)
        if isinstance(source, Path | str):
            yield source
    if record.objects is not None:
        yield record.objects.source


def _reason(path: Path, root: Path, used_splits: set[str]) -> _Reason:
    name, relative = path.name.lower(), str(path.relative_to(root))
    if name in _SYSTEM:
        return _HIDDEN
    is_list = (
        name in CLASS_FILES
        or (is_split_list(path) and path.suffix != ".csv")
        or "ImageSets" in path.parts
    )
    if is_list or name.endswith((".yaml", ".yml", ".data", ".pbtxt")):
        return _METADATA
    if name.startswith(("readme", "licen")):
        return _UNRELATED
    words = {word.lower() for word in SPLIT_WORD.findall(relative)}
    if words and used_splits and words.isdisjoint(used_splits):
        return _OTHER_SPLIT
    if is_image(path):
        return _PICTURES
    if is_unreadable_picture(path):
        return _UNREADABLE
    return _LABELS if name.endswith(LABEL_SUFFIXES) else _UNRELATED


def _passed_over(root: Path) -> Iterator[tuple[_Reason, Path]]:
    """Yields the hidden files and the files of runs, which no reader looks at."""
    for parent, folders, names in os.walk(root):
        for name in [*folders, *(name for name in names if name.startswith(HIDDEN))]:
            path = Path(parent, name)
            is_hidden = name.startswith(HIDDEN)
            if is_hidden or (name in folders and is_run(path)):
                inner = (Path(p, n) for p, _, own in os.walk(path) for n in own)
                reason = _HIDDEN if is_hidden else _OF_A_RUN
                yield from ((reason, path) for path in (inner if name in folders else [path]))
                folders[:] = [subfolder for subfolder in folders if subfolder != name]


def _by_folder(names: list[str]) -> str:
    folders = collections.defaultdict(list)
    for name in names:
        folders[Path(name).parent].append(name)
    largest = sorted(folders.items(), key=lambda item: -len(item[1]))
    return first_few(
        own[0] if len(own) == 1 else f"{len(own)} in {folder}/" for folder, own in largest
    )
