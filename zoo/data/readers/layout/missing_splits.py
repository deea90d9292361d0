"""Looks for the files of a split that no reader has found, so that none is passed over silently."""

import itertools
import logging
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from zoo.data.readers.json_files import read_as
from zoo.data.readers.layout.finding import file_names, spellings, subfolders
from zoo.data.readers.layout.split_lists import is_split_list
from zoo.data.readers.layout.split_names import kind_of, split_name_in
from zoo.data.readers.objects.voc_objects import parse_xml
from zoo.data.readers.tables import read_rows
from zoo.data.records import Record

_log = logging.getLogger(__name__)

_MAX_FILES, _MAX_WARNINGS = 20, 3
_PARSERS: dict[str, Callable[[Path], object]] = {
    ".csv": read_rows,
    ".json": lambda path: read_as(path, object),
    ".xml": parse_xml,
}


def require_undamaged(root: Path, split: str) -> None:
    """Raises the fault of any damaged label file that is named after `split`.

    A reader knows its files by their content, so it takes a damaged one for something else.
    """
    for path in _named_after(root, split, _PARSERS):
        _PARSERS[path.suffix](path)


def report_unread_validation(root: Path, records: Sequence[Record]) -> None:
    """Warns of files and folders called `val` that gave no record, or raises their fault."""
    parents = {record.image_file.parent for record in records if record.image_file}
    sources = {Path(record.objects.source) for record in records if record.objects}
    used = sources | {folder for parent in parents for folder in (parent, *parent.parents)}
    suffixes = {".csv"} if records[0].image_labels else {path.suffix for path in sources}
    unread = [
        folder / name
        for folder in (root, *subfolders(root))
        for name in spellings("val", [path.name for path in subfolders(folder)])
    ]
    for path in _named_after(root, "val", {".txt", *(suffixes & _PARSERS.keys())}):
        if path.suffix in _PARSERS and path not in used:
            _PARSERS[path.suffix](path)
        if path.suffix in _PARSERS or is_split_list(path):
            unread.append(path)
    for path in [path for path in unread if path not in used][:_MAX_WARNINGS]:
        _log.warning("%s is not used: no labelled images were found for it.", path)


def _named_after(root: Path, split: str, suffixes: Collection[str]) -> list[Path]:
    """Returns some files in or just below `root` that have the split's name in their path."""
    kind, paths = kind_of(split), []
    for folder in (root, *subfolders(root)) if kind else ():
        names = (name for name in file_names(folder) if name.endswith(tuple(suffixes)))
        for path in (folder / name for name in itertools.islice(names, _MAX_FILES)):
            named = split_name_in(str(path.relative_to(root)))
            if named and named.kind == kind:
                paths.append(path)
    return paths
