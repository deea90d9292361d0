"""Holds the objects of one image, in the form that all readers share."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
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
        is_difficult: `[N]`. VOC's difficult objects are trained on, and scored as crowds. One that
            is a crowd too is hidden from training.
        areas: `[N]`, for the scores by size; NaN where the source gives none.
        size: The image's (height, width), if the source states it.
        masks: Returns each object's mask. None for boxes alone.
        visible: Returns each mask without what higher layers hide. None if there are no layers.
        void: Returns the pixels that count for nothing once the masks are painted.
        fields: More labels, each `[N, ...]`, by the names given to `transforms.register_field`.
        hidden: The corners, `[M, 4, 2]`, of regions that may or may not hold objects. Training does
            not see them, and a detection in one is no false alarm.
        outlines: Returns a polygon `[M, 2]` around each object. None for upright boxes alone.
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
    outlines: Callable[[], Sequence[np.ndarray]] | None = None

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

    def outlines_or_boxes(self) -> Sequence[np.ndarray]:
        """Returns the N `outlines`, or else the corners of the boxes, each `[4, 2]`."""
        return self.outlines() if self.outlines else list(box_corners(self.boxes))

    def without_hidden(self, image: np.ndarray) -> np.ndarray:
        """Paints what training must not see in the mean colour of `[H, W, 3]`, but no object."""
        is_left_out = self.is_crowd & self.is_difficult
        if self.hidden is None and not is_left_out.any():
            return image
        outlines = self.outlines_or_boxes()

        def filled(polygons: Iterable[np.ndarray]) -> rle.Rle:
            bounded = (each.clip(-1e5, 1e5) for each in polygons if np.isfinite(each).all())
            return rle.from_polygons([each.ravel().tolist() for each in bounded], image.shape[:2])

        hidden = filled(
            [*(() if self.hidden is None else self.hidden), *compress(outlines, is_left_out)]
        )
        is_hidden = rle.decode(rle.difference(hidden, filled(compress(outlines, ~is_left_out))))
        return np.where(is_hidden[..., None], image.mean(axis=(0, 1)).astype(image.dtype), image)

    def _clipped(self, size: Sequence[int]) -> np.ndarray:
        return self.boxes.clip(0, [size[1], size[0]] * 2).astype(np.float32)


def box_corners(boxes: np.ndarray) -> np.ndarray:
    """Returns the corners of upright boxes `[N, 4]`, `[N, 4, 2]`, clockwise from the top left."""
    return boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
