"""The one image decoder, for training, evaluation and prediction alike."""

import contextlib
import dataclasses
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image, ImageOps

from zoo.errors import UserError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF")


class PackedFile(Protocol):
    """An encoded picture inside a larger file. `str` says where."""

    def read_bytes(self) -> bytes: ...


@dataclasses.dataclass(frozen=True)
class HeldPicture:
    """A `PackedFile` whose bytes have been read already."""

    content: bytes
    place: str

    def __str__(self) -> str:
        return self.place

    def read_bytes(self) -> bytes:
        return self.content


@dataclasses.dataclass(frozen=True, slots=True)
class Half:
    """One of two pictures that a file holds side by side."""

    path: Path
    is_right: bool

    def __str__(self) -> str:
        return str(self.path)


Picture = Path | PackedFile | Half


@contextlib.contextmanager
def open_picture(path: Path | PackedFile) -> Iterator[Image.Image]:
    """Opens a file by its content. Whatever goes wrong in the block is put down to the file."""
    try:
        source = path if isinstance(path, Path) else io.BytesIO(path.read_bytes())
        with Image.open(source, formats=_FORMATS) as picture:
            yield picture
    except UserError:
        raise
    except FileNotFoundError:
        raise missing_file(path) from None
    except Image.UnidentifiedImageError:
        raise damaged_file(path, "it is not an image") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise damaged_file(path, error) from error


def missing_file(path: object) -> UserError:
    return UserError(f"{path} is missing. Restore it, or take it off the split's list.")


def damaged_file(path: object, cause: object) -> UserError:
    return UserError(f"{path} cannot be read ({cause}). Replace it, or leave it out.")


def read_image(path: Picture) -> np.ndarray:
    """Returns uint8 RGB `[H, W, 3]`. A file is turned upright by its EXIF orientation.

    A packed picture is not: its labels were made for TensorFlow's decoders, which never turn one.
    """
    if isinstance(path, Half):
        both = read_image(path.path)
        if both.shape[1] % 2:
            raise damaged_file(path, f"{both.shape[1]} columns are not two halves")
        return np.split(both, 2, axis=1)[path.is_right]
    with open_picture(path) as picture:
        if isinstance(path, Path):
            ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I"):  # Pillow's conversion would clip 16 bits to white.
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
