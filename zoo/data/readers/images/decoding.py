"""Converts an image of any bands and bit depth to the three 8-bit bands that a model takes."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from zoo.config.sections.data import DataConfig
from zoo.errors import UserError, counted


@dataclasses.dataclass(frozen=True)
class Decoding:
    """Says which `bands` to read, counted from 1, and which values are black and white."""

    bands: tuple[int, ...] | None = None
    value_range: tuple[float, float] | None = None

    @classmethod
    def of(cls, config: DataConfig) -> "Decoding":
        """Takes the settings from a config's `data` section."""
        return cls(tuple(config.bands) if config.bands else None, config.value_range)


PLAIN = Decoding()


def pick_bands(levels: np.ndarray, bands: Sequence[int] | None, source: object) -> np.ndarray:
    """Selects `bands`, counted from 1, of `[H, W, C]`."""
    count = levels.shape[2]
    if bands is None:
        raise UserError(
            f"{source} has {count} bands, and a model takes one or three. Choose them, as with "
            f"--set 'data.bands={[1, 2, 3] if count > 2 else [1]}'."
        )
    if max(bands) > count:
        raise UserError(
            f"{source} has {counted(count, 'band')}, and data.bands is {list(bands)}. Change that."
        )
    return levels[..., np.subtract(bands, 1)]


def as_bytes(
    levels: np.ndarray, value_range: tuple[float, float] | None, source: object
) -> np.ndarray:
    """Scales an array of any shape to uint8, by `value_range` or else from 16 bits."""
    if value_range:
        shares = (np.nan_to_num(levels.astype(np.float32)) - value_range[0]) / np.ptp(value_range)
        return (255 * shares.clip(0, 1)).round().astype(np.uint8)
    if levels.dtype.kind == "f" or levels.min() < 0 or levels.max() >= 2**16:
        known = levels[np.isfinite(levels)]
        low, high = (known.min(), known.max()) if known.size else (0, 1)
        raise UserError(
            f"{source} has values of no known range. Name those of black and white, as with "
            f"--set 'data.value_range=[{low:g}, {high if high > low else low + 1:g}]'."
        )
    return (levels >> 8).astype(np.uint8)
