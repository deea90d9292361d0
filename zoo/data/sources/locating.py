"""Finds a folder's images and labels: by the user's patterns, a known layout, or a look at them."""

import dataclasses
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Generic, TypeVar, cast

from zoo import remote
from zoo.config.sections.data import PairedData
from zoo.data.readers.layout.finding import (
    AmbiguousDataError,
    NoDataError,
    OnDisk,
    SeveralDatasetsError,
    find_dataset,
)
from zoo.data.readers.layout.guessing import FileIndex, Fits, Pairing
from zoo.data.readers.layout.pairing import LabelKind, PairedReader, SplitFiles, match_split_files
from zoo.errors import UserError, first_few

Reader = TypeVar("Reader", bound=OnDisk, covariant=True)
_MAX_OFFERED = 5
_EXAMPLE = "--images='images/{split}/{name}.jpg' --labels='masks/{split}/{name}.png'"


@dataclasses.dataclass(frozen=True)
class Format(Generic[Reader]):
    """Describes a label format in which each image has a file of its own.

    Attributes:
        fits: Tells such a file by its content.
        open: Takes the root and the files of each split.
    """

    kind: LabelKind
    fits: Fits
    open: Callable[[Path, dict[str, SplitFiles]], Reader]


def locate(
    directory: Path,
    config: PairedData,
    recognise: Callable[[Path], Reader | None],
    formats: Sequence[Format[Reader]],
    expected: str,
) -> Reader:
    """Returns a reader for `directory`: by the user's patterns, a known layout, or a guess.

    `recognise` is for the known layouts. Of `formats`, the first that any files fit is meant.
    """
    if config.images and config.labels:
        if source := _open(directory, config.images, config.labels, formats):
            return source
        if directory == config.dir or not directory.is_dir():
            flags = Pairing(config.images, config.labels, {}).flags
            head = (
                f"{flags} pair no image in {directory} with labels that this task reads. Correct "
                "them, or do without: --set data.images=null --set data.labels=null."
            )
            raise layout_error(head, directory, formats)
    try:
        source = find_dataset(directory, recognise, expected)
        if isinstance(source, PairedReader):
            source.require_pairs()
        return source
    except (NoDataError, AmbiguousDataError) as error:
        folder = FileIndex(directory)
        pairings = _pairings(folder, formats)
        if isinstance(error, SeveralDatasetsError) or len(pairings) != 1:
            raise _error(str(error), folder, pairings) from None
    (pairing,) = pairings
    source = _open(directory, pairing.images, pairing.labels, formats)
    assert isinstance(source, PairedReader)
    labels = first_few(dict.fromkeys(f"{PurePosixPath(name).parent}/" for name in pairing.pairs), 3)
    note = (
        f"The labels are taken from {labels}. This layout is not a known one, but its files pair "
        f"up in one way only, so it is read as {pairing.flags}"
    )
    return cast(Reader, dataclasses.replace(source, notes=(note,)))


def layout_error(head: str, directory: Path, formats: Sequence[Format[OnDisk]] = ()) -> UserError:
    """Makes an error that lists what the folder holds, and the flags that could read it."""
    folder = FileIndex(directory)
    return _error(head, folder, _pairings(folder, formats), offers_flags=bool(formats))


class UnlabelledError(UserError):
    """A folder holds no file that could be labels."""


def ways_to_start(folder: Path) -> list[str]:
    """Returns lines that say what can be done with photos that have no labels."""
    path = shlex.quote(remote.url_of(folder) or str(folder))
    return [
        "If the images have no labels yet, start in one of these ways.",
        "  Pick the best ones to label by hand:",
        f"    zoo suggest --input={path} --count=50 --output_dir=to_label",
        "  Have a pretrained model draft boxes of everyday objects, for you to correct:",
        f"    zoo predict --model=detr_resnet50_coco --input={path} --label_format=coco",
        "  Have it teach a small detector, with no labels at all:",
        f"    zoo detection --config=realtime --teacher=detr_resnet50_coco --unlabelled={path} "
        "--class_names=person,car",
        "  Classify whole images by words:",
        f"    zoo predict --model=siglip2_base --input={path} --class_names=ripe,unripe",
    ]


def _open(root: Path, images: str, labels: str, formats: Sequence[Format[Reader]]) -> Reader | None:
    """Opens the first format that the files' content fits, or else the first for their suffix."""
    candidates = [
        (format_, match_split_files(root, images, labels, format_.kind)) for format_ in formats
    ]
    candidates = [candidate for candidate in candidates if candidate[1]]
    for format_, split_files in candidates:
        pairs = [pair for pair in next(iter(split_files.values())).pairs()[0] if pair.labels][:20]
        if any(pair.labels and format_.fits(pair.image, pair.labels) for pair in pairs):
            return format_.open(root, split_files)
    return next((format_.open(root, split_files) for format_, split_files in candidates), None)


def _pairings(folder: FileIndex, formats: Sequence[Format[OnDisk]]) -> list[Pairing]:
    def pairings(format_: Format[OnDisk]) -> list[Pairing]:
        return folder.pairings(
            lambda image, path: format_.kind.apart(path) and format_.fits(image, path)
        )

    return next(filter(None, map(pairings, formats)), [])


def _error(
    head: str, folder: FileIndex, pairings: Sequence[Pairing], offers_flags: bool = True
) -> UserError:
    if not os.path.isdir(folder.root) or not (seen := folder.described()):  # noqa: PTH112
        return UserError(f"{head} It holds no file.")
    lines = [head, "It holds:", *(f"  {line}" for line in seen)]
    if pairings:
        lines.append("To read it, add one of these:" if pairings[1:] else "To read all of it, add:")
        lines += [f"  {pairing.flags}" for pairing in pairings[:_MAX_OFFERED]]
    elif offers_flags:
        lines.append(f"If each image has a label file, name both by patterns, as in {_EXAMPLE}")
    if not pairings and not folder.has_label_files:
        return UnlabelledError("\n".join([*lines, *ways_to_start(folder.root)]))
    return UserError("\n".join(lines))
