"""A sheet of training samples."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from zoo.reporting.drawing.grids import grid
from zoo.reporting.drawing.overlays import with_legend

Sample = Mapping[str, np.ndarray]
_COLUMNS = 4
_LONGEST_SIDE = 512


def sample_sheet(
    pictures: Sequence[np.ndarray], labels: Sequence[int], class_names: Sequence[str]
) -> Image.Image:
    """Tiles uint8 `[H, W, 3]` pictures above a legend of `labels`."""
    return with_legend(
        {"training samples": np.asarray(grid(pictures, _COLUMNS))}, labels, class_names
    )


def as_bytes(image: np.ndarray) -> np.ndarray:
    """Clips an image of any shape to 0..255, as uint8."""
    return image.clip(0, 255).astype(np.uint8)


def drawing_step(image: np.ndarray) -> int:
    """Returns the stride at which a large `[..., H, W, C]` image is subsampled for drawing."""
    return -(-max(image.shape[-3:-1]) // _LONGEST_SIDE)


def subsampled(sample: Sample, *keys: str) -> list[np.ndarray]:
    """Returns the uint8 image and the `[H, W, ...]` maps of `keys`, subsampled for drawing."""
    step = drawing_step(sample["image"])
    return [as_bytes(sample["image"][::step, ::step]), *(sample[k][::step, ::step] for k in keys)]
