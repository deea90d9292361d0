"""Holds the objects of one image, in the form that all readers share."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zoo.data import rle
from zoo.data.mask_crops import crop_masks
from zoo.errors import UserError

MASK_SIZE = 56  # Twice a mask head's output: a region may cover only half of its object.
BACKGROUND_NAMES = ("background", "_background_", "__background__")
_FIRST_PIXELS = 2


class Entry(NamedTuple):
    """Describes one object as a reader finds it. `Objects` explains the attributes."""

    name: str
    box: Sequence[float]
    label: int
    is_crowd: bool = False
    is_difficult: bool = False
    area: float = np.nan


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Objects:
    """Holds the N labelled objects of one image, invalid boxes included.

    Attributes:
        source: The file that lists them, and `names` their entries in it, for messages.
        boxes: `[N, 4]` as left, top, right, bottom, in pixels of the upright image.
        classes: `[N]`, indices into the data set's class names.
        is_crowd: `[N]`. A crowd is not trained on, and finding or missing it does not count.
        is_difficult: `[N]`. VOC's difficult objects are trained on, and scored as crowds.
        areas: `[N]`, for the scores by size; NaN where the source gives none.
        size: The image's (height, width), if the source states it.
        masks: Returns each object's mask. None for boxes alone.
        visible: Returns each mask without what higher layers hide. None if there are no layers.
        void: Returns the pixels that count for nothing once the masks are painted.
        fields: More labels, each `[N, ...]`, by the names given to `transforms.register_field`.
        hidden: Boxes `[M, 4]` that may or may not hold an object, and that training must not see.
    """

    source: str
    names: Sequence[str]
    boxes: np.ndarray
    classes: np.ndarray
    is_crowd: np.ndarray
    is_difficult: np.ndarray
    areas: np.ndarray
    size: tuple[int, int] | None = None
    masks: Callable[[], Sequence[rle.Rle]] | None = None
    void: Callable[[], rle.Rle] | None = None
    fields: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    visible: Callable[[], Sequence[rle.Rle]] | None = None
    hidden: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        source: object,
        entries: Sequence[Entry],
        size: tuple[int, int] | None = None,
        masks: Callable[[], Sequence[rle.Rle]] | None = None,
    ) -> "Objects":
        """Makes the objects from one `Entry` each. The other arguments become attributes."""

        def column(field: str, dtype: type) -> np.ndarray:
            return np.array([getattr(entry, field) for entry in entries], dtype)

        return cls(
            str(source),
            [entry.name for entry in entries],
            column("box", float).reshape(-1, 4),
            column("label", np.int32),
            column("is_crowd", bool),
            column("is_difficult", bool),
            column("area", float),
            size,
            masks,
        )

    def is_valid_box(self, size: Sequence[int]) -> np.ndarray:
        """Returns bool `[N]`, False for boxes that are empty, not finite or outside the image."""
        boxes = self._clipped(size)
        return (boxes[:, 2:] > boxes[:, :2]).all(axis=1) & np.isfinite(self.boxes).all(axis=1)

    def is_in_first_pixels(self) -> np.ndarray:
        """Returns bool `[N]`, True for boxes that look like fractions or like placeholders."""
        return self.boxes.max(axis=1) <= _FIRST_PIXELS

    def is_duplicate(self, masks: Sequence[rle.Rle] | None) -> np.ndarray:
        """Returns bool `[N]`, True for exact copies of an earlier object, in its mask too."""
        columns = [self.boxes, self.classes, self.is_crowd, self.is_difficult]
        columns += self.fields.values()
        keys = [[row.tobytes() for row in column] for column in columns]
        outlines = [mask["counts"] for mask in masks] if masks else [""] * len(self.boxes)
        firsts: dict[tuple[bytes | str, ...], int] = {}
        rows = enumerate(zip(*keys, outlines, strict=True))
        return np.array([firsts.setdefault(row, index) != index for index, row in rows], bool)

    def is_scored(self, size: Sequence[int], masks: Sequence[rle.Rle] | None) -> np.ndarray:
        """Returns bool `[N]`, False for bad boxes and duplicates.

        A file that states areas is made for COCO's scorer. That counts every copy, so we do too.
        """
        return self.is_valid_box(size) & ~(self.is_duplicate(masks) & np.isnan(self.areas))

    def masks_at(self, size: Sequence[int]) -> Sequence[rle.Rle]:
        """Returns the N masks, and raises an error if one is not of the image's `size`."""
        assert self.masks is not None
        masks = self.masks()
        for name, (height, width) in zip(self.names, (m["size"] for m in masks), strict=True):
            if (height, width) != tuple(size):
                raise UserError(
                    f"{self.source}, {name}: the mask is {width}x{height} pixels, but its image is "
                    f"{size[1]}x{size[0]} when upright. Export it at that size."
                )
        return masks

    @property
    def keys(self) -> list[str]:
        """The names of the fields that `sample` returns."""
        return ["boxes", "classes", *self.fields, *["instance_masks"] * (self.masks is not None)]

    def sample(self, size: Sequence[int]) -> dict[str, np.ndarray]:
        """Returns the fields to train on, without crowds, bad boxes and duplicates."""
        masks = self.masks_at(size) if self.masks else None
        is_dropped = self.is_crowd | self.is_in_first_pixels() | self.is_duplicate(masks)
        kept = np.flatnonzero(self.is_valid_box(size) & ~is_dropped).tolist()
        boxes = self._clipped(size)[kept]
        sample = {"boxes": boxes, "classes": self.classes[kept]}
        sample |= {name: values[kept] for name, values in self.fields.items()}
        if masks is not None:
            sample["instance_masks"] = crop_masks([masks[i] for i in kept], boxes, MASK_SIZE)
        return sample

    def without_hidden(self, image: np.ndarray) -> np.ndarray:
        """Paints the `hidden` boxes of `[H, W, 3]` in its mean colour, apart from the objects."""
        if self.hidden is None:
            return image
        is_hidden = np.zeros(image.shape[:2], bool)
        for boxes, value in (self.hidden, True), (self.boxes, False):
            for left, top, right, bottom in boxes.clip(0).round().astype(int):
                is_hidden[top:bottom, left:right] = value
        return np.where(is_hidden[..., None], image.mean(axis=(0, 1)).astype(image.dtype), image)

    def _clipped(self, size: Sequence[int]) -> np.ndarray:
        return self.boxes.clip(0, [size[1], size[0]] * 2).astype(np.float32)
