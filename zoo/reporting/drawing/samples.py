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
    """Of uint8 `[H, W, 3]` pictures, above a legend of `labels`."""
    return with_legend(
        {"training samples": np.asarray(grid(pictures, _COLUMNS))}, labels, class_names
    )


def as_bytes(image: np.ndarray) -> np.ndarray:
    return image.clip(0, 255).astype(np.uint8)


def drawing_step(image: np.ndarray) -> int:
    """Only every so manyth pixel of a large image is drawn."""
    return -(-max(image.shape[-3:-1]) // _LONGEST_SIDE)


def subsampled(sample: Sample, *keys: str) -> list[np.ndarray]:
    """The image as uint8, and the maps of `keys`, at the size to draw them at."""
    step = drawing_step(sample["image"])
    return [as_bytes(sample["image"][::step, ::step]), *(sample[k][::step, ::step] for k in keys)]
