"""Reads TIFF files from GDAL and microscopes, which Pillow refuses or reads only in part."""

import contextlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from zoo import limits
from zoo.errors import UserError

_ORIENTATION = 274
_GREY_OR_RGB = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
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

    @property
    def suits_pillow(self) -> bool:
        page = self._page
        if page.photometric not in _GREY_OR_RGB:  # Palettes, CMYK, YCbCr and faxes.
            return True
        is_plain = page.planarconfig == PLANARCONFIG.CONTIG and page.compression <= 7
        has_colors = self.bands - self._alphas == (3 if page.photometric == PHOTOMETRIC.RGB else 1)
        return is_plain and has_colors and not self.is_deep

    @property
    def default_bands(self) -> list[int] | None:
        """The bands to show, counted from 1, or None if the file does not say."""
        if self._page.photometric == PHOTOMETRIC.RGB or self.bands == 3:
            return [1, 2, 3]
        return [1] if self.bands - self._alphas == 1 else None

    @property
    def is_cmyk(self) -> bool:
        return self._page.photometric == PHOTOMETRIC.SEPARATED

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
