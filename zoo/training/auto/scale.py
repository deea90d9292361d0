"""Measures how large the objects are, and chooses an image size or tiles at which they show."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from zoo.config.dotted import Settings
from zoo.config.sections.types import MIN_SIDE
from zoo.data import Dataset, Objects, Record
from zoo.data.sources.splitting import shuffled
from zoo.data.views import size_of_record
from zoo.ops.image.tiles import Tiling

_MEASURED_BOXES, _MEASURED_MASKS = 1000, 24  # Images. A mask must be decoded.
_COMMON_SHARE = 0.2  # Of all objects.


class Sizes(NamedTuple):
    """The median (height, width) of the images, and the sides of objects in an image of that size.

    Attributes:
        small: The median side of a class that is smaller than most. No common class is smaller.
        large: The longer side that only one object in twenty exceeds.
    """

    image: tuple[int, int]
    small: float
    large: float


def _upright_sides(objects: Objects) -> np.ndarray:
    return objects.boxes[:, 2:] - objects.boxes[:, :2]


def box_sizes(
    records: Sequence[Record], sides_of: Callable[[Objects], np.ndarray] = _upright_sides
) -> Sizes:
    """Measures the boxes, without decoding an image. `sides_of` returns their `[N, 2]` sides."""
    shapes, objects = [], list[tuple[int, np.ndarray]]()
    for record in shuffled([each for each in records if not each.errors])[:_MEASURED_BOXES]:
        assert record.objects is not None
        shapes.append(size := size_of_record(record))
        is_used = record.objects.is_valid_box(size) & ~record.objects.is_crowd
        sides, classes = sides_of(record.objects)[is_used], record.objects.classes[is_used]
        objects += zip(classes.tolist(), sides / max(size), strict=True)
    return _summarized(shapes, objects)


def region_sizes(dataset: Dataset) -> Sizes:
    """Measures the connected regions of a few masks. The larger half of a class's pixels counts."""
    shapes, objects = [], []
    for record in shuffled([each for each in dataset.train if not each.errors])[:_MEASURED_MASKS]:
        shapes.append((mask := record.read()["mask"]).shape)
        for label in set(np.unique(mask).tolist()) - {0, dataset.ignore_label}:
            areas = np.sort(np.bincount(scipy.ndimage.label(mask == label)[0].ravel())[1:])
            area = areas[np.searchsorted(np.cumsum(areas), areas.sum() / 2)]  # Specks do not count.
            objects.append((label, np.full(2, area**0.5 / max(mask.shape))))
    return _summarized(shapes, objects)


def tiles_at(zoom: float, image: Sequence[int], longest: int, stride: int) -> Settings:
    """Returns the settings for the fewest tiles that fit into `longest` at that `zoom`."""
    overlap, tile = Tiling.overlap, []
    for length in image:
        count = max(math.ceil((zoom * length / longest - overlap) / (1 - overlap)), 1)
        # Two pixels more, or rounding might call for a further row of tiles.
        side = min(math.ceil(length / (count - (count - 1) * overlap)) + 2, length)
        tile.append(max(side, MIN_SIDE))
    size = tuple(rounded(zoom * side, stride) for side in tile)
    return {"data.tile_size": tuple(tile), "data.image_size": size}


def rounded(side: float, multiple: int) -> int:
    """Rounds to a multiple that a config takes for an image's side."""
    return multiple * max(round(side / multiple), math.ceil(MIN_SIDE / multiple))


def _summarized(
    shapes: Sequence[Sequence[int]], objects: Iterable[tuple[int, np.ndarray]]
) -> Sizes:
    """Takes each object's class, and its two sides as shares of its image's longer one."""
    by_area = sorted(shapes, key=math.prod) or [(1, 1)]
    height, width = by_area[len(by_area) // 2]
    labels, sides = map(np.array, zip(*(objects or [(0, np.ones(2))]), strict=True))
    sides = sides * max(height, width)
    classes, counts = np.unique(labels, return_counts=True)
    medians = np.array([np.median(sides[labels == each].prod(axis=1) ** 0.5) for each in classes])
    # Among many classes, the smallest is often one image's crowd of specks.
    small = np.quantile(medians, 0.25, method="lower")
    small = medians[counts >= _COMMON_SHARE * len(labels)].min(initial=small)
    return Sizes((height, width), float(small), float(np.quantile(sides.max(axis=1), 0.95)))
