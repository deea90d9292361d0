"""Reads DAVIS: clips in which objects are numbered, and have no class."""

import functools
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from zoo.data.clips import as_clip
from zoo.data.readers.images.decoder import open_picture
from zoo.data.readers.layout.finding import entries, subfolders
from zoo.data.readers.masks.decoder import read_mask
from zoo.data.readers.panoptic.encodings import Segments
from zoo.data.readers.panoptic.layout import Layout, paired_files
from zoo.data.records import SEGMENT_KEYS, Maps, Record
from zoo.data.sources.descriptions import LabelDescription
from zoo.errors import UserError
from zoo.files import read_lines

_RESOLUTIONS = ("480p", "1080p", "Full-Resolution")
_VOID = 255


class Davis(Layout):
    """Reads `JPEGImages/[480p/]<clip>/<frame>.jpg`, `Annotations` alike, and any `ImageSets`."""

    name = "DAVIS"
    parts = ("JPEGImages", "Annotations", "ImageSets")

    def splits(self) -> list[str]:
        return (list(self._lists) or ["all"]) if all(map(subfolders, self._folders)) else []

    def default_description(self) -> Mapping[str, Any]:
        return {"class_names": ["background", "object"]}

    def records(self, split: str, description: LabelDescription) -> list[Record]:
        images, labels = self._folders
        clips = [folder.name for folder in subfolders(labels)]
        if split in self._lists:  # The lists of 2016 name each frame's two files, not clips.
            lines = read_lines(self._lists[split])
            clips = list({PurePosixPath(line).parent.name or line: None for line in lines})
        records = []
        for clip in clips:
            frames = {}
            for frame, (image, file) in paired_files(images / clip, labels / clip).items():
                read = functools.partial(_read, file, description.ignore_label)
                maps = Maps(file, SEGMENT_KEYS, read)
                frames[frame] = Record(f"{clip}_{frame}", image, maps=(maps,))
            if not frames:
                raise UserError(f"The clip {images / clip} has no frames. Restore or unlist it.")
            records += as_clip(images / clip, frames)
        return records

    @property
    def _folders(self) -> list[Path]:
        images, labels = self.root / "JPEGImages", self.root / "Annotations"
        level = next((size for size in _RESOLUTIONS if (labels / size).is_dir()), ".")
        return [images / level, labels / level]

    @property
    def _lists(self) -> dict[str, Path]:
        for edition in "2017", "2016", *_RESOLUTIONS, ".":
            paths = entries(self.root / "ImageSets" / edition)
            if lists := {path.stem: path for path in paths if path.suffix == ".txt"}:
                return lists
        return {}


def _read(path: Path, ignore_label: int) -> Segments:
    """Reads a mask. In black and white, white is the one object. Otherwise 255 is void."""
    with open_picture(path) as picture:
        has_palette = picture.mode == "P"
        grey = np.asarray(picture.convert("L"), np.int32) if picture.mode == "LA" else None
    stored = read_mask(path) if grey is None else grey
    if not has_palette and np.all((stored == 0) | (stored == _VOID)):
        stored //= _VOID
    if not has_palette and np.any((stored > _VOID // 2) & (stored < _VOID)):
        raise UserError(
            f"{path} has soft edges, whose greys would each be an object. Make it black and "
            "white, and resize masks by the nearest neighbour."
        )
    is_void = stored == _VOID
    return np.where(is_void, ignore_label, np.minimum(stored, 1)), np.where(is_void, 0, stored)
