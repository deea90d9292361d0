"""The one image decoder, for training, evaluation and prediction alike."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from zoo.errors import UserError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF")


@contextlib.contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """Opens a file by its content. Whatever goes wrong in the block is put down to the file."""
    try:
        with Image.open(path, formats=_FORMATS) as picture:
            yield picture
    except UserError:
        raise
    except FileNotFoundError:
        raise missing_file(path) from None
    except Image.UnidentifiedImageError:
        raise damaged_file(path, "it is not an image") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise damaged_file(path, error) from error


def missing_file(path: Path) -> UserError:
    return UserError(f"{path} is missing. Restore it, or take it off the split's list.")


def damaged_file(path: Path, cause: object) -> UserError:
    return UserError(f"{path} cannot be read ({cause}). Replace it, or leave it out.")


def read_image(path: Path) -> np.ndarray:
    """Returns uint8 RGB `[H, W, 3]`, upright according to its EXIF orientation."""
    with open_picture(path) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I"):  # Pillow's conversion would clip 16 bits to white.
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
