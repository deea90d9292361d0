"""Decodes images, in the same way for training, evaluation and prediction."""

import contextlib
import dataclasses
import io
import logging
import re
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple, Protocol

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image

from zoo import limits
from zoo.data.readers.images.decoding import PLAIN, Decoding, as_bytes
from zoo.data.readers.images.display import displayed
from zoo.data.readers.images.tiffs import Tiff, is_tiff, open_tiff
from zoo.errors import UserError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".avif", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
    *(".heic", ".heif"),  # Listed so that a phone's photo is refused by name, and not passed over.
)
_UNREADABLE_SUFFIXES = (
    *(".jxl", ".jp2", ".j2k", ".tga", ".pcx", ".qoi", ".psd", ".exr", ".hdr", ".dcm", ".fits"),
    # Most raw files begin as a TIFF does, but their first image is a thumbnail.
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
)
_OTHER_SUFFIXES = (".txt", ".json", ".xml", ".csv", ".yaml", ".mat", *_UNREADABLE_SUFFIXES)
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM....\0{4}|....ftypavi[fs]", re.S
)
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "AVIF", "TIFF", "GIF", "PPM")
_DAMAGE = (
    *(OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, RuntimeError),
    *(struct.error, tifffile.TiffFileError),
)
_TURNS: dict[int | None, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# We have a limit of our own, and read no tag but the orientation. Threads read images, so these
# cannot be set for a while only.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class PackedFile(Protocol):
    """Points to an encoded picture inside a larger file. Its `str` says where."""

    def read_bytes(self) -> bytes: ...


@dataclasses.dataclass(frozen=True)
class HeldPicture:
    """Serves as a `PackedFile` whose bytes have been read already."""

    content: bytes
    place: str

    def __str__(self) -> str:
        return self.place

    def read_bytes(self) -> bytes:
        return self.content


@dataclasses.dataclass(frozen=True, slots=True)
class Half:
    """Points to one of two pictures that a file holds side by side."""

    path: Path
    is_right: bool

    def __str__(self) -> str:
        return str(self.path)


Picture = Path | PackedFile | Half


@contextlib.contextmanager
def open_picture(
    path: Path | PackedFile, decoding: Decoding | None = None, max_pixels: int = limits.PIXELS
) -> Iterator[Image.Image]:
    """Opens a file by its content. Whatever goes wrong in the block is put down to the file.

    With a `decoding`, it gives the image as a viewer shows it. Without one, it gives the stored
    values, as labels need.
    """
    with _reading(path) as (file, tiff):
        if tiff and not tiff.suits_pillow(decoding):
            yield tiff.picture(decoding, max_pixels)
            return
        file.seek(0)
        with Image.open(file, formats=_FORMATS) as picture:
            if picture.width * picture.height > max_pixels:
                raise limits.too_many_pixels(path)
            if decoding and (decoding.bands or (decoding.value_range and _is_deep(picture))):
                levels = _stored_levels(picture, file)
                bands = [1, 2, 3] if levels.shape[2] > 2 else [1]
                pixels = displayed(levels, bands, decoding, path)
                shown = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
                shown.getexif()[ExifTags.Base.Orientation] = _orientation(picture) or 1
                yield shown
            else:
                yield picture


@contextlib.contextmanager
def _reading(path: Path | PackedFile) -> Iterator[tuple[IO[bytes], Tiff | None]]:
    try:
        if isinstance(path, Path):
            limits.require_size(path, limits.IMAGE_BYTES)
        with path.open("rb") if isinstance(path, Path) else io.BytesIO(path.read_bytes()) as file:
            has_tiff = is_tiff(file.read(4))
            file.seek(0)
            with open_tiff(file, path) if has_tiff else contextlib.nullcontext() as tiff:
                yield file, tiff
    except UserError:
        raise
    except FileNotFoundError:
        raise missing_file(path) from None
    except Image.UnidentifiedImageError:
        raise damaged_file(path, f"it is not an image in {', '.join(_FORMATS)}") from None
    except Image.DecompressionBombError:
        raise limits.too_many_pixels(path) from None
    except _DAMAGE as error:
        raise damaged_file(path, getattr(error, "strerror", None) or error) from error


def _is_deep_png(picture: Image.Image) -> bool:
    return picture.format == "PNG" and ";16" in str(getattr(picture, "tile", ""))


def _is_deep(picture: Image.Image) -> bool:
    return _is_deep_png(picture) or picture.mode.startswith(("I", "F"))


def _stored_levels(picture: Image.Image, file: IO[bytes]) -> np.ndarray:
    if _is_deep_png(picture):  # Of 16-bit colour, Pillow keeps the upper half.
        file.seek(0)
        return np.atleast_3d(imagecodecs.png_decode(file.read()))
    is_plain = picture.mode in ("L", "RGBA") or _is_deep(picture)
    return np.atleast_3d(np.asarray(picture if is_plain else picture.convert("RGB")))


def missing_file(path: object) -> UserError:
    return UserError(f"{path} is missing. Restore it, or remove what names it.")


def damaged_file(path: object, cause: object) -> UserError:
    return UserError(f"{path} cannot be read ({cause}). Replace it, or leave it out.")


def read_image(path: Picture, decoding: Decoding = PLAIN) -> np.ndarray:
    """Returns uint8 RGB `[H, W, 3]`. A file is turned upright by its EXIF orientation.

    A packed picture is not: its labels were made for TensorFlow's decoders, which never turn one.
    """
    if isinstance(path, Half):
        both = read_image(path.path, decoding)
        if both.shape[1] % 2:
            raise damaged_file(
                path, f"its odd width, {both.shape[1]}, cannot be cut into two halves"
            )
        return np.split(both, 2, axis=1)[path.is_right]
    with open_picture(path, decoding) as picture:
        return pixels_of(picture, path, upright=isinstance(path, Path))


def reduced_jpeg(path: Picture) -> tuple[np.ndarray, tuple[int, int]] | None:
    """Returns a JPEG's pixels at 1/8 size and its `upright_size`, or None for other formats."""
    if not isinstance(path, Path):
        return None
    with _reading(path) as (file, tiff):
        if tiff:
            return None
        with Image.open(file, formats=_FORMATS) as picture:
            if picture.format != "JPEG" or picture.width * picture.height > limits.PIXELS:
                return None
            size = _turned_size((picture.height, picture.width), _orientation(picture))
            picture.draft(None, (1, 1))
            return pixels_of(picture, path), size


def pixels_of(picture: Image.Image, source: object, *, upright: bool = True) -> np.ndarray:
    """Converts a picture of any mode to uint8 RGB `[H, W, 3]`. Alpha is dropped."""
    picture = turned_upright(picture) if upright else picture
    if picture.mode.startswith(("I", "F")):  # Pillow's conversion would clip these to white.
        picture = Image.fromarray(as_bytes(np.asarray(picture), None, source))
    if picture.mode == "P" and picture.has_transparency_data:
        picture = picture.convert("RGBA")
    return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def turned_upright(picture: Image.Image) -> Image.Image:
    """Applies the EXIF orientation. Pillow's own function fails on any malformed field."""
    picture.load()  # A TIFF turns itself as it loads, and a PNG's EXIF may come last.
    if (turn := _TURNS.get(_orientation(picture))) is None:
        return picture
    turned = picture.transpose(turn)
    turned.format = picture.format
    return turned


def upright_size(path: Picture) -> tuple[int, int]:
    """Returns the (height, width) that `read_image` gives. Of a file, it reads only the header."""
    if not isinstance(path, Path):
        height, width, _ = read_image(path).shape
        return height, width
    return _turned_size(*_header(path))


def _turned_size(size: tuple[int, int], orientation: int | None) -> tuple[int, int]:
    return size[::-1] if orientation in (5, 6, 7, 8) else size


def is_turned(path: Path) -> bool:
    """Tells whether `read_image` turns or mirrors what the file stores."""
    return _header(path)[1] in _TURNS


def _header(path: Path) -> tuple[tuple[int, int], int | None]:
    with _reading(path) as (file, tiff):
        if tiff:
            return tiff.size, tiff.orientation
        with Image.open(file, formats=_FORMATS) as picture:
            if picture.width * picture.height > limits.PIXELS:
                raise limits.too_many_pixels(path)
            return (picture.height, picture.width), _orientation(picture)


def _orientation(picture: Image.Image) -> int | None:
    """Reads the EXIF orientation without decoding a PNG. Damaged EXIF gives None."""
    with contextlib.suppress(*_DAMAGE):
        return Image.Image.getexif(picture).get(ExifTags.Base.Orientation)
    return None


class Storage(NamedTuple):
    """Says what `read_image` drops of a file: bits beyond 8, and bands other than alpha."""

    is_deep: bool = False
    extra_bands: int = 0


def storage_of(path: Picture) -> Storage:
    if not isinstance(path, Path):
        return Storage()
    with _reading(path) as (file, tiff):
        if tiff is None:
            with Image.open(file, formats=_FORMATS) as picture:
                return Storage(_is_deep(picture))
        further = tiff.bands - len(tiff.default_bands or ())
        # GDAL calls any fourth band alpha. A true one is nearly all 0 or full.
        if further == 1:
            last = tiff.read(limits.PIXELS)[..., -1]
            further = int(np.mean((last == 0) | (last == last.max())) < 0.9 or last.max() < 255)
        return Storage(
            tiff.is_deep and not tiff.white_is_zero,  # There, a dark image has high values.
            further * (tiff.default_bands is not None and not tiff.is_cmyk),
        )


def is_unreadable_picture(path: Path) -> bool:
    """Recognises a picture in a format that we do not read, so that it can be reported."""
    return path.suffix.lower() in _UNREADABLE_SUFFIXES and not path.name.startswith(".")


def is_image(path: Path) -> bool:
    """Recognises an image by its suffix, or by its first bytes if the suffix is unknown."""
    suffix = path.suffix.lower()
    if path.name.startswith(".") or suffix in _OTHER_SUFFIXES:
        return False
    if suffix in IMAGE_SUFFIXES:
        return True
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(_SIGNATURE.match(file.read(12)))
    return False
