"""Converts stored values to the bytes that a viewer would show."""

from collections.abc import Sequence

import numpy as np

from zoo.data.readers.images.decoding import Decoding, as_bytes, pick_bands

_HUGE = 1e38  # GDAL's mark for no data is near the lowest float, and its tag is often rounded.


def displayed(
    levels: np.ndarray,
    default_bands: Sequence[int] | None,
    decoding: Decoding,
    source: object,
    *,
    no_data: float | None = None,
    white_is_zero: bool = False,
) -> np.ndarray:
    """Converts `[H, W, C]` of any type to uint8 `[H, W, bands]`.

    Pixels without data are black: NaN, the value `no_data`, and the masked ones of a masked array.
    """
    levels = pick_bands(levels, decoding.bands or default_bands, source)
    is_missing, levels = _is_missing(levels, no_data), np.asarray(levels)
    if is_missing.all():
        return np.zeros(levels.shape, np.uint8)
    if levels.dtype != np.uint8:
        if is_missing.any():  # So that they do not count in the range that an error advises.
            if levels.dtype.kind == "i" and levels.min() < 0:  # Signed values have no usual range.
                levels = levels.astype(np.float32)
            levels = np.where(is_missing, levels.flat[is_missing.argmin()], levels)
        levels = as_bytes(levels, decoding.value_range, source)
    pixels = np.ascontiguousarray(255 - levels if white_is_zero else levels)
    return np.where(is_missing, 0, pixels) if is_missing.any() else pixels


def _is_missing(levels: np.ndarray, no_data: float | None) -> np.ndarray:
    """Marks the values of `[H, W, bands]` that hold no data."""
    is_missing, levels = np.asarray(np.ma.getmask(levels)), np.asarray(levels)
    with np.errstate(over="ignore"):  # A mark need not fit the image's type.
        if levels.dtype.kind == "f":
            is_missing = is_missing | ~(np.abs(levels) < _HUGE)
        if no_data is not None:
            is_marked = levels == no_data
            if levels.dtype == np.uint8:  # A saturated colour has 0 or 255 in some of its bands.
                is_marked = is_marked.all(axis=2, keepdims=True)
            is_missing = is_missing | is_marked
    return np.broadcast_to(is_missing, levels.shape)
