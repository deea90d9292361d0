"""A sheet of training samples."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from zoo.reporting.drawing.grids import grid
from zoo.reporting.drawing.overlays import with_legend
from zoo.reporting.drawing.resizing import for_report, resize_map

Sample = Mapping[str, np.ndarray]
_COLUMNS = 4
_LONGEST_SIDE = 512


def sample_sheet(
    pictures: Sequence[np.ndarray],
    class_names: Sequence[str],
    labels: Sequence[int],
    has_background: bool,
) -> Image.Image:
    """Tiles uint8 `[H, W, 3]` pictures above a legend of `labels`."""
    panel = np.asarray(grid(pictures, _COLUMNS))
    return with_legend({"training samples": panel}, labels, class_names, has_background)


def as_bytes(image: np.ndarray) -> np.ndarray:
    """Clips an image of any shape to 0..255, as uint8."""
    return image.clip(0, 255).astype(np.uint8)


def subsampled(sample: Sample, *keys: str) -> list[np.ndarray]:
    """Returns the uint8 image and the `[H, W, ...]` maps of `keys`, subsampled for drawing."""
    step = -(-max(sample["image"].shape[:2]) // _LONGEST_SIDE)
    return [as_bytes(sample["image"][::step, ::step]), *(sample[k][::step, ::step] for k in keys)]


def with_room_for_labels(sample: Sample, *keys: str) -> list[np.ndarray]:
    """Returns the uint8 image and the `[H, W]` maps of `keys`, at a size that suits text."""
    image = for_report(as_bytes(sample["image"]), _LONGEST_SIDE)
    return [image, *(resize_map(sample[key], image.shape[:2]) for key in keys)]
