"""Copies images into a data set that is being written."""

import collections
import shutil
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from zoo import files
from zoo.data.readers.images.decoder import IMAGE_SUFFIXES, Picture, is_turned, read_image


class ImageFolder:
    """Gives each image a name of its own, also on a disk that ignores letter case."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._uses: collections.Counter[str] = collections.Counter()

    def add(self, name: str, image: Picture | np.ndarray) -> Path:
        """Returns the copy's path. One that is there already stays.

        Tools disagree on EXIF orientation, so a file that has one is saved upright, as a PNG.
        """
        source = image if isinstance(image, Path) and _can_be_copied(image) else None
        copy = self.path / (self._unused_name(name) + (source.suffix if source else ".png"))
        if not copy.is_file():
            with files.atomic(copy, durable=False) as draft:
                if source:
                    shutil.copyfile(source, draft)
                else:
                    pixels = image if isinstance(image, np.ndarray) else read_image(image)
                    Image.fromarray(pixels).save(draft, compress_level=1)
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
    """Splits a name from a user's file into parts, without any that lead out of a folder."""
    parts = PurePosixPath(name.replace("\\", "/")).parts
    return [part.replace(":", "_") for part in parts if part.strip("./")] or ["_"]
