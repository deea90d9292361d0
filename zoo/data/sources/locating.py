"""Finds a folder's images and labels: by the user's patterns, a known layout, or a look at them."""

import dataclasses
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from zoo.config.sections.data import PairedData
from zoo.data.readers.layout.finding import (
    AmbiguousDataError,
    NoDataError,
    SeveralDatasetsError,
    find_dataset,
)
from zoo.data.readers.layout.guessing import Fits, Folder, Reading
from zoo.data.readers.layout.pairing import LabelKind, Place, places_of
from zoo.errors import UserError

_log = logging.getLogger(__name__)

Found = TypeVar("Found")
_MOST_OFFERED = 5
_EXAMPLE = "--images='images/{split}/{name}.jpg' --labels='masks/{split}/{name}.png'"


@dataclasses.dataclass(frozen=True)
class Format(Generic[Found]):
    """A kind of label file, of which each image has its own.

    Attributes:
        fits: Tells such a file by its content.
        open: Takes the root and the places of the splits.
    """

    kind: LabelKind
    fits: Fits
    open: Callable[[Path, dict[str, Place]], Found]


def locate(
    directory: Path,
    config: PairedData,
    recognise: Callable[[Path], Any],
    formats: Sequence[Format[Any]],
    expected: str,
) -> Any:
    """`recognise` is for the known layouts. Of `formats`, the first that any files fit is meant."""
    if config.images and config.labels:
        if found := _open(directory, config.images, config.labels, formats):
            return found
        if directory == config.dir or not directory.is_dir():
            given = Reading(config.images, config.labels, {}).flags
            head = (
                f"{given} pair no image in {directory} with labels that this task reads. Correct "
                "them, or do without: --set data.images=null --set data.labels=null."
            )
            raise explained(head, directory, formats)
    try:
        found = find_dataset(directory, recognise, expected)
        for place in getattr(found, "paired_places", list)():
            place.pairs()
        return found
    except (NoDataError, AmbiguousDataError) as error:
        folder = Folder(directory)
        readings = _readings(folder, formats)
        if isinstance(error, SeveralDatasetsError) or len(readings) != 1:
            raise _error(str(error), folder, readings) from None
    return open_reading(directory, readings[0], formats)


def open_reading(directory: Path, reading: Reading, formats: Sequence[Format[Any]]) -> Any:
    _log.warning(
        "This layout is not a known one. Its files pair up in one way only, so it is read as %s",
        reading.flags,
    )
    return _open(directory, reading.images, reading.labels, formats)


def explained(head: str, directory: Path, formats: Sequence[Format[Any]] = ()) -> UserError:
    """Adds what the folder holds, and the flags of each way in which that pairs up."""
    folder = Folder(directory)
    return _error(head, folder, _readings(folder, formats), offers_flags=bool(formats))


def _open(root: Path, images: str, labels: str, formats: Sequence[Format[Any]]) -> Any:
    """In the first format that one of the first few pairs fits, or else that takes such files."""
    candidates = [(each, places_of(root, images, labels, each.kind)) for each in formats]
    candidates = [each for each in candidates if each[1]]
    for each, places in candidates:
        pairs = [pair for pair in next(iter(places.values())).pairs()[0] if pair.labels][:20]
        if any(pair.labels and each.fits(pair.image, pair.labels) for pair in pairs):
            return each.open(root, places)
    return next((each.open(root, places) for each, places in candidates), None)


def _readings(folder: Folder, formats: Sequence[Format[Any]]) -> list[Reading]:
    def readings(each: Format[Any]) -> list[Reading]:
        return folder.readings(lambda image, path: each.kind.apart(path) and each.fits(image, path))

    return next(filter(None, map(readings, formats)), [])


def _error(
    head: str, folder: Folder, readings: Sequence[Reading], offers_flags: bool = True
) -> UserError:
    if not os.path.isdir(folder.root) or not (seen := folder.described()):  # noqa: PTH112
        return UserError(f"{head} It holds no file.")
    lines = [head, "It holds:", *(f"  {each}" for each in seen)]
    if readings:
        lines.append("To read it, add one of these:" if readings[1:] else "To read all of it, add:")
        lines += [f"  {each.flags}" for each in readings[:_MOST_OFFERED]]
    elif offers_flags:
        lines.append(f"If each image has a label file, name both by patterns, as in {_EXAMPLE}")
    return UserError("\n".join(lines))
