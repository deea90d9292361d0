"""The index of a data set: which files there are, before any is decoded."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data.readers.images import read_image
from zoo.data.readers.masks import read_mask


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    """One labelled image."""

    name: str
    image: Path
    mask: Path

    def read(self) -> dict[str, np.ndarray]:
        """The sample: "image", uint8 RGB `[H, W, 3]`, and "mask", int32 class ids `[H, W]`."""
        return {"image": read_image(self.image), "mask": read_mask(self.mask)}


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Training and validation records, and what their labels mean."""

    description: str
    class_names: Sequence[str]
    train: Sequence[Record]
    val: Sequence[Record]
    ignore_label: int = 255

    @property
    def num_classes(self) -> int:
        return len(self.class_names)
