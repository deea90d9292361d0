"""Gives objects oriented boxes: the tightest rectangles around their outlines or masks."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from zoo.data import rle
from zoo.data.objects import Objects
from zoo.data.readers.objects import shapes
from zoo.data.readers.objects.coco import CocoObjects
from zoo.data.readers.objects.coco_annotations import AnnotationParser, Parsed
from zoo.data.readers.objects.coco_json import Annotation, Category, ImageEntry, mask_of


def tightest_rectangle(points: np.ndarray) -> list[float]:
    """Returns the rectangle of least area around `[N, 2]` points.

    That is its centre's x and y, its longer and its shorter side, and the longer one's angle in
    radians, from -pi/2 to pi/2. Points that span no area give zeros.
    """
    if len(points) < 3 or not np.isfinite(points).all():
        return [0.0] * 5
    rectangle = shapely.oriented_envelope(shapely.multipoints(points))
    if not rectangle.area:
        return [0.0] * 5
    corners = shapely.get_coordinates(rectangle)[:4]
    short, long = sorted(np.diff(corners[:3], axis=0), key=lambda side: math.hypot(*side))
    angle = (math.atan2(long[1], long[0]) + math.pi / 2) % math.pi - math.pi / 2
    return [*corners.mean(axis=0).tolist(), math.hypot(*long), math.hypot(*short), angle]


def with_oriented_boxes(objects: Objects) -> Objects:
    """Adds the field "oriented_boxes". The upright boxes then become those around them."""
    if (boxes := objects.fields.get("oriented_boxes")) is None:
        outlines = (
            map(rle.corners, objects.masks()) if objects.masks else objects.outlines_or_boxes()
        )
        boxes = np.reshape([tightest_rectangle(points) for points in outlines], (-1, 5))
        boxes[(objects.boxes[:, 2:] <= objects.boxes[:, :2]).any(axis=1)] = 0  # They stay faults.
    corners = [shapes.corners_of(box) for box in boxes]
    return dataclasses.replace(
        objects,
        boxes=np.reshape([shapes.box_around([each]) for each in corners], (-1, 4)),
        areas=np.full(len(boxes), np.nan),
        fields={**objects.fields, "oriented_boxes": boxes.astype(np.float32)},
        outlines=corners.copy,
        masks=None,
        visible=None,
        void=None,
    )


class CocoOrientedObjects(CocoObjects):
    """Reads COCO's polygons as they are, since a mask would lose a thin object's width."""

    def _parser(self, masks: bool) -> AnnotationParser:
        return _OrientedParser()


@dataclasses.dataclass
class _OrientedParser(AnnotationParser):
    needs_segmentation = True

    def begin(self, categories: Sequence[Category], path: Path) -> Any:
        self.shapes = {"oriented_boxes": (5,)}

    def parse(self, entry: Annotation, image: ImageEntry) -> Parsed:
        parsed = super().parse(entry, image)
        if entry.bbox and (entry.rotation or not entry.segmentation):
            x, y, width, height = entry.bbox
            box = x, y, x + max(width, 0), y + max(height, 0)
            points = shapes.rectangle(box, entry.rotation)
        else:
            try:
                points = _points_of(entry.segmentation, image)
            except (TypeError, ValueError, OverflowError) as error:
                raise ValueError(f"has no usable segmentation: {error}.") from None
        return parsed._replace(fields={"oriented_boxes": tightest_rectangle(points)})


def _points_of(segmentation: Any, image: ImageEntry) -> np.ndarray:
    if isinstance(segmentation, dict):
        return rle.corners(mask_of(segmentation, image.size))
    return np.hstack(segmentation).astype(float).reshape(-1, 2)
