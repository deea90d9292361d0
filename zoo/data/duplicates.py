"""Finds images that show the same thing: exact copies, augmented copies, and frames of one video.

A score is too high if such images lie on both sides of a split.
"""

import collections
import contextlib
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from zoo.data import memo
from zoo.data.readers.images.decoder import Half, open_picture, read_image, upright_size
from zoo.data.readers.layout.split_names import kind_of
from zoo.data.records import Record
from zoo.errors import UserError

Group = list[int]
"""Positions in a list of records."""

_ROBOFLOW = ".rf."
_DOTA_TILE = re.compile(r"(.+?)__[\d.]+__\d+___\d+")  # A scene, a size or scale, x and y.
_SUFFIX = re.compile(r"(?:[._](?:jpe?g|png|bmp|webp|tiff?))+$", re.I)
_VIDEO_WORD = r"(?<![a-z])(?:vid|video|clip|movie|seq|sequence)[-_ ]?\d+"
_FRAME_NAMES = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(.+[._-](?:mp4|mov|avi|mkv|webm|m4v|mpe?g|wmv|mts))(?![a-z])\D*(\d+).*",
        r"(.*?)[-_. ]*(?<![a-z])frame[-_ ]?(\d+)",
        rf"(.*{_VIDEO_WORD})[-_. ]+(?:f|img|image)?[-_]?(\d+)",
    )
]
_VIDEO_FOLDER = re.compile(rf".*(?:{_VIDEO_WORD}|[._](?:mp4|mov|avi|mkv))", re.I)
_NUMBERED = re.compile(r"(?:img|image|(.*?)[-_. ])??[-_]?(\d+)")
_CAMERA = re.compile(r"IMG|DSC[FN]?|DJI|PXL|GOPR")
_SAMPLED_BYTES = 512
_FRAMES_COMPARED, _THUMBNAIL = 5, (16, 16)
_MAX_CHANGE = 0.1  # From one frame to the next, as 1 minus the correlation of their thumbnails.


class _Frame(NamedTuple):
    video: str
    number: int
    is_certain: bool


def pixel_digest(image: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(image).data).digest()


def original_name(name: str) -> str:
    """Returns the part of a name that Roboflow's augmented copies of an image share."""
    return name.partition(_ROBOFLOW)[0]


def exact_copies(records: Sequence[Record]) -> list[Group]:
    """Groups identical files, and the same pixels with other metadata or in another format.

    Within one format, a file is read whole only if a small sample of it equals another's. The
    groups may overlap.
    """
    groups = _grouped(range(len(records)), lambda n: _sample(records[n]))
    copies = [own for group in groups for own in _grouped(group, lambda n: _digest(records[n]))]
    return copies + _converted_copies(records)


def augmented_copies(records: Sequence[Record]) -> list[Group]:
    """Groups the images that were made from one original: by Roboflow, or as DOTA's tiles."""

    def original(position: int) -> Hashable:
        name = records[position].name.rpartition("/")[2]
        if tile := _DOTA_TILE.match(name):
            return tile[1], records[position].label
        return (original_name(name), records[position].label) if _ROBOFLOW in name else None

    return _grouped(range(len(records)), original)


def videos(records: Sequence[Record]) -> list[Group]:
    """Returns the frames of each video, in order.

    Names such as `street_mp4-0012` or `clip3/frame0012` are proof enough. `street_0012` may as well
    be a photo, so such a series is a video only if each picture is nearly the same as the next.
    """
    series: dict[tuple[str, bool], list[tuple[int, int]]] = collections.defaultdict(list)
    for position, record in enumerate(records):
        if frame := _frame(record):
            series[frame.video, frame.is_certain].append((frame.number, position))
    by_class = collections.defaultdict(list)
    for position, record in enumerate(records):
        by_class[record.label].append(position)

    def looks_filmed(group: Group) -> bool:
        # A series that is a whole class has nothing to compare with: X-rays are alike by nature.
        members = set(group)
        other = next((n for n in by_class[records[group[0]].label] if n not in members), None)
        frames = [records[position] for position in group[:_FRAMES_COMPARED]]
        return other is not None and len(group) > 2 and _are_alike(frames, records[other])

    ordered = ((key, [position for _, position in sorted(own)]) for key, own in series.items())
    return [
        group
        for (_, is_certain), group in ordered
        if len(group) > 1 and (is_certain or looks_filmed(group))
    ]


def _grouped(positions: Iterable[int], key: Callable[[int], Hashable]) -> list[Group]:
    """Returns the groups of two or more that have the same key, other than None."""
    groups = collections.defaultdict(list)
    for position in positions:
        with contextlib.suppress(UserError, OSError):  # The data check reports such a file.
            groups[key(position)].append(position)
    return [group for shared, group in groups.items() if shared is not None and len(group) > 1]


def _converted_copies(records: Sequence[Record]) -> list[Group]:
    """Compares the pixels of lossless files, where files of one size come in several formats."""
    files = enumerate(record.image_file for record in records)
    paths = {position: path for position, path in files if path and not _is_jpeg(path)}

    def has_several_formats(positions: Iterable[int]) -> bool:
        return len({paths[position].suffix.lower() for position in positions}) > 1

    def compare() -> list[Group]:
        by_size = _grouped(paths, lambda n: upright_size(paths[n]))
        mixed = itertools.chain.from_iterable(filter(has_several_formats, by_size))
        return _grouped(mixed, lambda n: pixel_digest(read_image(paths[n])))

    if not has_several_formats(paths):
        return []
    key = "converted copies", list(paths), memo.fingerprint(paths.values())
    return memo.cached_json(key, compare, lambda _: True)


def _sample(record: Record) -> Hashable:
    """Returns the end of a JPEG, whose metadata comes first, or another file's size and middle."""
    if (path := record.image_file) is None:
        return _digest(record)
    with path.open("rb", buffering=0) as file:
        size, is_jpeg = os.fstat(file.fileno()).st_size, _is_jpeg(path)
        file.seek(max(size - _SAMPLED_BYTES, 0) // (1 if is_jpeg else 2))
        return is_jpeg or size, hashlib.sha256(file.read(_SAMPLED_BYTES)).digest()


def _digest(record: Record) -> bytes:
    if (path := record.image_file) is None:
        assert not isinstance(record.image, Half)
        return hashlib.sha256(record.image.read_bytes()).digest()
    if _is_jpeg(path):
        return pixel_digest(read_image(path))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _is_jpeg(path: Path) -> bool:
    return path.suffix.lower() in (".jpg", ".jpeg")


def _frame(record: Record) -> _Frame | None:
    """Reads a video's name and a frame's number from an image's path, if it has that form."""
    if record.clip:
        return _Frame(record.clip, record.frame, is_certain=True)
    path = record.image_file or Path(record.name)
    stem = _SUFFIX.sub("", original_name(path.name))
    named = next(filter(None, (pattern.fullmatch(stem) for pattern in _FRAME_NAMES)), None)
    if not (match := named or _NUMBERED.fullmatch(stem)) or _CAMERA.fullmatch(match[1] or ""):
        return None
    if named and match[1]:  # Its frames may lie in the folders of several classes.
        return _Frame(match[1], int(match[2]), is_certain=True)
    folder = "/".join(part for part in path.parent.parts if not kind_of(part))  # Or of splits.
    is_certain = named or (not match[1] and _VIDEO_FOLDER.fullmatch(path.parent.name))
    return _Frame(f"{folder}/{match[1] or ''}", int(match[2]), bool(is_certain))


def _are_alike(frames: Sequence[Record], other: Record) -> bool:
    """Tells whether `frames` resemble one another, and far more than they do an `other` image."""
    changes = []
    with contextlib.suppress(UserError):
        first = _thumbnail(frames[0])
        thumbnails = itertools.chain([first], map(_thumbnail, frames[1:]))
        for earlier, later in itertools.pairwise(thumbnails):
            changes.append(1 - earlier @ later)
            if sum(change > _MAX_CHANGE for change in changes) > 1:  # One may be a cut.
                return False
        usual = np.median(changes)
        return bool(usual < _MAX_CHANGE and 4 * usual + 0.01 < 1 - first @ _thumbnail(other))
    return False


def _thumbnail(record: Record) -> np.ndarray:
    """Returns a tiny grey copy as a vector with mean 0 and length 1, or zeros if it is flat."""
    image = record.image.path if isinstance(record.image, Half) else record.image
    with open_picture(image) as picture:
        picture.draft("L", _THUMBNAIL)
        grey = picture.convert("F").resize(_THUMBNAIL, Image.Resampling.BOX)
    levels = np.asarray(grey).ravel()
    levels = levels - levels.mean()
    return levels / max(float(np.linalg.norm(levels)), 1.0)
