"""Runs a model on overlapping tiles of a large image, one at a time."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import keras
import numpy as np

from zoo.errors import UserError
from zoo.ops.detection.nms import batched_nms
from zoo.ops.image.resizing import MEAN_COLOR
from zoo.serving.results.base import Arrays

PredictImage = Callable[[np.ndarray], Arrays]


class _Span(NamedTuple):
    """The pixels that a tile sees along one axis, and those in its middle that it decides."""

    seen: slice
    own: slice


@dataclasses.dataclass(frozen=True)
class Tiling:
    """Tiles of `size`, (height, width) in the image's pixels, which share `overlap` of a side."""

    size: tuple[int, int]
    overlap: float = 0.25

    def __post_init__(self) -> None:
        if not (0 <= self.overlap < 1 and min(self.size) > 0):
            raise UserError(f"Tiles need a positive size, and an overlap below 1. Got {self}.")

    def labels(self, predict: PredictImage, image: np.ndarray) -> Arrays:
        """Labels each pixel of `[H, W, 3]` by the tile in which it lies farthest from the edge."""
        labels = np.empty(image.shape[:2], np.int32)
        for down, across in self._tiles(image):
            inner = (
                slice(s.own.start - s.seen.start, s.own.stop - s.seen.start) for s in (down, across)
            )
            labels[down.own, across.own] = predict(self._cut(image, down, across))["labels"][*inner]
        return {"labels": labels}

    def detections(self, predict: PredictImage, image: np.ndarray, iou_threshold: float) -> Arrays:
        """Detects in `[H, W, 3]`. Each object comes from the tile that holds its centre."""
        margin, parts = min(self.size) * self.overlap / 8, []  # Or both might pass on an object.
        for down, across in self._tiles(image):
            objects = predict(self._cut(image, down, across))
            count = objects.pop("count")
            objects = {name: each[:count] for name, each in objects.items()}
            offset = np.array([across.seen.start, down.seen.start] * 2, "f4")
            objects["boxes"] = objects["boxes"] + offset
            centres = (objects["boxes"][:, :2] + objects["boxes"][:, 2:]) / 2
            is_own = (centres >= np.subtract([across.own.start, down.own.start], margin)) & (
                centres <= np.add([across.own.stop, down.own.stop], margin)
            )
            parts.append({name: each[is_own.all(axis=1)] for name, each in objects.items()})
        joined = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
        if total := len(joined["scores"]):
            boxes, scores, classes = (joined[name][None] for name in ("boxes", "scores", "classes"))
            kept = batched_nms(boxes, scores, classes, total, iou_threshold=iou_threshold)
            order, scores = map(keras.ops.convert_to_numpy, kept)
            joined = {name: each[order[scores > 0]] for name, each in joined.items()}
        joined["boxes"] = np.minimum(joined["boxes"], np.array(image.shape[1::-1] * 2, "f4"))
        return joined | {"count": np.array(len(joined["scores"]))}

    def _cut(self, image: np.ndarray, down: _Span, across: _Span) -> np.ndarray:
        """Cuts out a tile. A smaller image is padded, or it would be enlarged more than a tile."""
        part = image[down.seen, across.seen]
        tile = np.full((*self.size, 3), MEAN_COLOR, image.dtype)
        tile[: part.shape[0], : part.shape[1]] = part
        return tile

    def _tiles(self, image: np.ndarray) -> Iterator[tuple[_Span, _Span]]:
        down, across = map(self._spans, image.shape[:2], self.size)
        return itertools.product(down, across)

    def _spans(self, length: int, side: int) -> list[_Span]:
        side = min(side, length)
        count = 1 + int(np.ceil((length - side) / max(side * (1 - self.overlap), 1)))
        starts = np.linspace(0, length - side, count).round().astype(int).tolist()
        borders = [0, *((a + b + side) // 2 for a, b in itertools.pairwise(starts)), length]
        return [
            _Span(slice(start, start + side), slice(*own))
            for start, own in zip(starts, itertools.pairwise(borders), strict=True)
        ]
