"""Turns a label map into run-length masks in one pass, without a dense mask for any class."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from zoo.data import rle
from zoo.data.instances import Instance

_PIXELS_AT_ONCE = 2**21


class Runs(NamedTuple):
    """A mask as its runs of pixels, none of which goes on into the next column.

    Attributes:
        bounds: `[R, 2]`, the rising start and end of each run. Pixels are numbered down each
            column in turn, as COCO numbers them.
        size: The image's (height, width).
    """

    bounds: np.ndarray
    size: tuple[int, ...]

    def encoded(self) -> rle.Rle:
        """Returns COCO's run-length code, in which runs that meet are one run."""
        changes, total = self.bounds.ravel(), self.size[0] * self.size[1]
        is_change = np.diff(changes, prepend=-1) * np.diff(changes, append=total) != 0
        lengths = np.diff(changes[is_change], prepend=0, append=total)
        return rle.from_runs(lengths.tolist(), self.size)

    def instance(self, label: int, score: float | None = None) -> Instance:
        mask = self.encoded()
        return Instance(rle.box(mask), label, score, mask)

    def regions(self) -> list["Runs"]:
        """Splits it into its 8-connected regions, in the order of their first rows and columns."""
        height, width = self.size
        columns, tops = np.divmod(self.bounds[:, 0].astype(np.int64), height)
        # With a spare row below each column, the foot of one does not touch the next one's head.
        starts, ends = self.bounds.T + columns
        first = np.searchsorted(ends, starts + height + 1)
        counts = np.searchsorted(starts, ends + height + 1, side="right") - first
        offsets = np.append(0, np.cumsum(counts))
        touched = np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], counts)
        graph = sparse.csr_array((np.ones(len(touched)), touched, offsets), (len(starts),) * 2)
        count, numbers = connected_components(graph, directed=False)
        first_pixels = np.full(count, height * width)
        np.minimum.at(first_pixels, numbers, tops * width + columns)
        return [Runs(part, self.size) for _, part in _grouped(first_pixels[numbers], self.bounds)]


def runs_of(
    labels: np.ndarray, instances: np.ndarray | None = None
) -> tuple[dict[int, Runs], dict[int, Runs]]:
    """Returns the mask of each class and that of each instance, by their rising numbers.

    Args:
        labels: `[H, W]` classes from 0.
        instances: `[H, W]`, 0 outside the objects. An object is left out of its class's mask.
    """
    height, width = labels.shape
    step, parts = max(_PIXELS_AT_ONCE // height, 1), collections.defaultdict(list)
    for left in range(0, width, step):
        maps = [each[:, left : left + step] for each in (labels, instances) if each is not None]
        is_start = np.zeros(maps[0].shape, bool)
        is_start[0] = True
        for values in maps:
            is_start[1:] |= values[1:] != values[:-1]
        starts = np.flatnonzero(is_start.T)
        columns, rows = np.divmod(starts, height)
        keys, *numbers = (values[rows, columns].astype(np.int64) for values in maps)
        if numbers:
            keys = np.where(numbers[0] > 0, -numbers[0], keys)
        bounds = np.column_stack([starts, np.append(starts[1:], is_start.size)]) + left * height
        for key, part in _grouped(keys, bounds.astype(np.uint32)):
            parts[key].append(part)
    masks = {key: Runs(np.vstack(parts.pop(key)), labels.shape) for key in sorted(parts, key=abs)}
    return (
        {key: mask for key, mask in masks.items() if key >= 0},
        {-key: mask for key, mask in masks.items() if key < 0},
    )


def class_areas(labels: np.ndarray, instances: np.ndarray | None = None) -> dict[int, int]:
    """Counts the pixels of each class in `[H, W]` labels, apart from those of any `instances`."""
    areas: collections.Counter[int] = collections.Counter()
    step = max(_PIXELS_AT_ONCE // labels.shape[1], 1)
    for top in range(0, len(labels), step):
        band = labels[top : top + step]
        band = band.ravel() if instances is None else band[instances[top : top + step] == 0]
        counts = np.bincount(band)
        areas.update({label: int(counts[label]) for label in np.flatnonzero(counts).tolist()})
    return dict(sorted(areas.items()))


def _grouped(keys: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each of the `[N]` keys once, rising, with its rows of `[N, ...]` in their order."""
    order = np.argsort(keys, kind="stable")
    unique, firsts = np.unique(keys[order], return_index=True)
    return zip(unique.tolist(), np.split(rows[order], firsts[1:]), strict=True)
