"""Copies images into a data set that is being written."""

import collections
import re
import shutil
import unicodedata
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from zoo.data.readers.classes.class_lists import CLASS_FILES
from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, Picture, is_turned, read_image
from zoo.data.readers.layout.finding import HIDDEN

_MAX_BYTES = 160  # Disks allow 255. This leaves room for a number, a suffix and Windows' paths.
_FORBIDDEN = '<>:"|?*'  # On Windows.
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)  # Windows' own names.
# The label file of an image with such a name would be taken for a list of classes, or for a run's.
_RESERVED = {"data_report", *(Path(name).stem for name in CLASS_FILES if name.endswith(".txt"))}


class ImageFolder:
    """Gives each image a name of its own, also on a disk that ignores letter case."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._uses: collections.Counter[str] = collections.Counter()

    def add(self, name: str, image: Picture | np.ndarray) -> Path:
        """Copies an image, and returns the copy's path.

        Tools disagree on EXIF orientation, so a file that has one is saved upright, as a PNG.
        """
        source = image if isinstance(image, Path) and _can_be_copied(image) else None
        suffix = source.suffix.lower() if source else ".png"  # Label Studio passes over ".JPG".
        copy = self.path / (self._unused_name(name) + suffix)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source:
            shutil.copyfile(source, copy)
        else:
            pixels = image if isinstance(image, np.ndarray) else read_image(image)
            Image.fromarray(pixels).save(copy, compress_level=1)
        return copy

    def _unused_name(self, name: str) -> str:
        wanted = name = "/".join(safe_parts(name))
        while self._uses[name.casefold()]:
            self._uses[wanted.casefold()] += 1
            name = f"{wanted}_{self._uses[wanted.casefold()]}"
        self._uses[name.casefold()] += 1
        return name


def _can_be_copied(image: Path) -> bool:
    return image.suffix.lower() in IMAGE_SUFFIXES and not is_turned(image)


def safe_parts(name: str) -> list[str]:
    """Splits a user's name into parts that any disk, list of names and XML file can hold.

    None of them leads out of a folder.
    """
    parts = PurePosixPath(name.replace("\\", "/")).parts
    return [_safe(part) for part in parts if part.strip("./")] or ["_"]


def _safe(part: str) -> str:
    # Control characters, and the surrogates that stand for undecodable bytes, are not printable.
    part = "".join(char if char.isprintable() and char not in _FORBIDDEN else "_" for char in part)
    part = unicodedata.normalize("NFC", part)
    if len(encoded := part.encode()) > _MAX_BYTES:  # The end may hold a frame's number.
        ends = encoded[: _MAX_BYTES // 2], encoded[-_MAX_BYTES // 2 :]
        part = "_".join(end.decode(errors="ignore") for end in ends)
    part = re.sub(r"^ |\.\.+|[ .]$", "_", part)
    is_passed_over = part.startswith((*HIDDEN, "#"))  # In a list, "#" begins a comment.
    return f"_{part}" if is_passed_over or part in _RESERVED or _DEVICE.fullmatch(part) else part
