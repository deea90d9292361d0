"""Writes PNG files of depth, and of segments in COCO's and STEP's formats."""

from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import scipy.ndimage
from PIL import Image

from zoo.data.readers.panoptic.encodings import DEPTH_SCALE, HIGHEST
from zoo.errors import UserError


class Segment(NamedTuple):
    id: int
    label: int
    instance: int
    area: int
    bbox: list[int]

    def info(self, **more: Any) -> dict[str, Any]:
        """Returns the entry for `segments_info`. `more` must hold the category_id."""
        return {"id": self.id, **more, "iscrowd": 0, "area": self.area, "bbox": self.bbox}


def write_segments(
    path: Path, labels: np.ndarray, instances: np.ndarray, ignore_label: int = 255
) -> list[Segment]:
    """Writes `[H, W]` classes and instances as a PNG of segment ids, and returns the segments."""
    keys = np.where(labels == ignore_label, -1, labels.astype(np.int64) << 32 | instances)
    unique, ids = np.unique(np.append(-1, keys), return_inverse=True)
    ids = ids[1:].reshape(keys.shape)
    channels = np.stack([ids >> shift & 255 for shift in (0, 8, 16)], axis=-1)
    Image.fromarray(channels.astype(np.uint8)).save(path, "PNG")
    areas = np.bincount(ids.ravel()).tolist()
    return [
        Segment(
            number,
            *divmod(int(unique[number]), 2**32),
            areas[number],
            [x.start, y.start, x.stop - x.start, y.stop - y.start],
        )
        for number, (y, x) in enumerate(scipy.ndimage.find_objects(ids), 1)
    ]


def write_step(path: Path, labels: np.ndarray, instances: np.ndarray) -> None:
    """Writes `[H, W]` maps as STEP does: red is the class, 256 x green + blue the instance."""
    if labels.max() > 255 or instances.max() > HIGHEST:
        raise UserError(
            f"STEP's format holds classes up to 255 and instances up to {HIGHEST}, not "
            f"{labels.max()} and {instances.max()}. Use fewer classes, or shorter clips."
        )
    channels = np.stack([labels, *np.divmod(instances.astype(np.int32), 256)], axis=-1)
    Image.fromarray(channels.astype(np.uint8)).save(path, "PNG")


def write_depth(path: Path | BinaryIO, metres: np.ndarray) -> None:
    """Writes `[H, W]` depth as DVPS does: 16 bits, in 256ths of a metre."""
    stored = np.minimum(np.round(metres * DEPTH_SCALE), HIGHEST - 1)
    Image.fromarray(stored.astype(np.uint16)).save(path, "PNG")
