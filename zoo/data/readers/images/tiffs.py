"""Reads TIFF files from GDAL and microscopes, which Pillow refuses or reads only in part."""

import contextlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from zoo import limits
from zoo.data.readers.images.decoding import Decoding, as_bytes, pick_bands
from zoo.data.readers.images.display import displayed
from zoo.errors import UserError

_ORIENTATION, _GDAL_NODATA = 274, 42113
_GREY_OR_RGB = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_BYTES_FOR_A_PIXEL = 16


def is_tiff(start: bytes) -> bool:
    """Recognises TIFF and BigTIFF by a file's first bytes."""
    return start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Tiff:
    """Describes a file's one image. Overviews, thumbnails and masks are ignored."""

    def __init__(self, file: tifffile.TiffFile, source: object) -> None:
        pages: list[Any] = [page.aspage() for page in file.pages[:3]]
        self._page, self._source = (page := pages[0]), source
        others = [other for other in pages[1:] if not (other.is_reduced or other.is_mask)]
        slices = (file.imagej_metadata or {}).get("images", 1)
        if any(other.shape == page.shape for other in others) or page.imagedepth > 1 or slices > 1:
            raise UserError(
                f"{source} is a stack of {max(len(file.pages), slices)} pages, and a model takes "
                "flat images. Save each page as a file of its own, in images and masks alike."
            )
        self.size: tuple[int, int] = page.imagelength, page.imagewidth
        self.bands: int = page.samplesperpixel
        self.orientation: int = page.tags.valueof(_ORIENTATION, 1)
        self.is_deep: bool = page.bitspersample > 8
        self.white_is_zero: bool = page.photometric == PHOTOMETRIC.MINISWHITE
        self._pillow_can_open = not (file.is_bigtiff and file.byteorder == ">")

    def suits_pillow(self, decoding: Decoding | None) -> bool:
        """Tells whether Pillow reads the file as `picture` would. It knows more colour spaces."""
        page = self._page
        if decoding is None:
            needs_more = self.white_is_zero  # Pillow would invert the class ids.
        else:
            needs_more = decoding.bands is not None or self.no_data is not None
        if needs_more or not self._pillow_can_open:
            return False
        if page.photometric not in _GREY_OR_RGB:  # Palettes, CMYK and YCbCr.
            return True
        is_plain = page.planarconfig == PLANARCONFIG.CONTIG and page.compression <= 7
        has_colors = self.bands - self._alphas == (3 if page.photometric == PHOTOMETRIC.RGB else 1)
        return is_plain and has_colors and not self.is_deep

    def picture(self, decoding: Decoding | None, max_pixels: int) -> Image.Image:
        """Returns the image as a viewer shows it, or without a `decoding` its stored values."""
        levels = self.read(max_pixels)
        if self._page.photometric == PHOTOMETRIC.PALETTE and not self.is_deep:
            picture = self._with_palette(levels[..., 0], shows_no_data=decoding is None)
        elif decoding is not None:
            picture = self._displayed(levels, decoding)
        else:
            picture = self._stored(levels)
        picture.getexif()[ExifTags.Base.Orientation] = self.orientation
        return picture

    @property
    def no_data(self) -> float | None:
        """The value that GDAL gives to pixels without data. tifffile's own is 0 by default."""
        text = self._page.tags.valueof(_GDAL_NODATA)
        return float(str(text).replace(",", ".")) if text else None

    @property
    def default_bands(self) -> list[int] | None:
        """The bands to show, counted from 1, or None if the file does not say."""
        if self._page.photometric == PHOTOMETRIC.RGB or self.bands == 3:
            return [1, 2, 3]
        return [1] if self.bands - self._alphas == 1 else None

    @property
    def is_cmyk(self) -> bool:
        return self._page.photometric == PHOTOMETRIC.SEPARATED

    def _stored(self, levels: np.ndarray) -> Image.Image:
        """Keeps one band's values. The picture's `info` has the mark for "no_data"."""
        levels = pick_bands(levels, self.default_bands, self._source)
        if levels.shape[2] > 1:
            is_bytes = levels.dtype == np.uint8
            return Image.fromarray(levels if is_bytes else as_bytes(levels, None, self._source))
        if levels.dtype not in (bool, np.uint8, np.uint16):
            levels = levels.astype(np.float32 if levels.dtype.kind == "f" else np.int32)
        picture = Image.fromarray(levels[..., 0])
        picture.info["no_data"] = self.no_data
        return picture

    def _displayed(self, levels: np.ndarray, decoding: Decoding) -> Image.Image:
        page = self._page
        if page.bitspersample < 8:
            levels = levels * np.uint8(255 // (2**page.bitspersample - 1))
        mode, bands = None, self.default_bands
        is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)  # It decodes to RGB.
        if self.is_cmyk and not decoding.bands:
            mode, bands = "CMYK", [1, 2, 3, 4]
        elif page.photometric == PHOTOMETRIC.YCBCR and not (is_jpeg or decoding.bands):
            mode = "YCbCr"
        options: dict[str, Any] = {"no_data": self.no_data, "white_is_zero": self.white_is_zero}
        pixels = displayed(levels, bands, decoding, self._source, **options)
        mode = mode or ("L" if pixels.shape[2] == 1 else "RGB")
        return Image.frombytes(mode, self.size[::-1], pixels.tobytes())

    def _with_palette(self, indices: np.ndarray, *, shows_no_data: bool) -> Image.Image:
        colors = (self._page.colormap.T >> 8).astype(np.uint8)
        if not shows_no_data:
            colors[np.arange(len(colors)) == self.no_data] = 0
        picture = Image.fromarray(indices.astype(np.uint8))
        picture.putpalette(colors.tobytes())
        return picture

    @property
    def _alphas(self) -> int:
        return sum(sample != EXTRASAMPLE.UNSPECIFIED for sample in self._page.extrasamples)

    def read(self, max_pixels: int) -> np.ndarray:
        """Returns the stored values, `[H, W, bands]`."""
        if np.prod(self.size) > max_pixels or self._page.nbytes > _BYTES_FOR_A_PIXEL * max_pixels:
            raise limits.too_many_pixels(self._source)
        levels = self._page.asarray()
        is_planar = self._page.axes.startswith("S")
        return np.moveaxis(levels, 0, -1) if is_planar else np.atleast_3d(levels)


@contextlib.contextmanager
def open_tiff(file: IO[bytes], source: object) -> Iterator[Tiff]:
    with tifffile.TiffFile(file) as opened:
        yield Tiff(opened, source)
