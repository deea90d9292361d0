"""Average precision of oriented boxes, by their true overlap, and the error of their angles."""

import collections
import math
from typing import ClassVar

import numpy as np
import shapely

from zoo.data.instances import Instance
from zoo.data.readers.objects.oriented import tightest_rectangle
from zoo.data.readers.objects.shapes import corners_of
from zoo.evaluation.evaluators.detection import DetectionEvaluator, Geometry
from zoo.evaluation.metrics.average_precision import Document
from zoo.evaluation.metrics.matching import Entries
from zoo.evaluation.protocol import Scores
from zoo.reporting.drawing.oriented import draw_oriented_boxes

_MIN_ASPECT_RATIO = 1.2  # A squarer box has no clear direction.


def polygon_overlaps(detections: Entries, truth: Entries) -> np.ndarray:
    """Does what `box_overlaps` does, to `[D, N]`, on each entry's "obb"."""
    found, true = (
        shapely.polygons([corners_of(entry["obb"]) for entry in side])
        for side in (detections, truth)
    )
    rows, columns = shapely.STRtree(true).query(found)
    shared = shapely.area(shapely.intersection(found[rows], true[columns]))
    is_crowd = np.array([entry["iscrowd"] for entry in truth], bool)[columns]
    whole = shapely.area(found)[rows] + np.where(is_crowd, 0, shapely.area(true)[columns] - shared)
    overlaps = np.zeros((len(found), len(true)))
    overlaps[rows, columns] = shared / np.maximum(whole, 1e-12)
    return overlaps


class OrientedEvaluator(DetectionEvaluator):
    """Scores an `OrientedDetector`."""

    directions = DetectionEvaluator.directions | {"median_angle_error": "min"}
    geometries: ClassVar = {"": Geometry("obb", "obb", "oriented_boxes")}
    overlaps = staticmethod(polygon_overlaps)
    draw_shapes = staticmethod(draw_oriented_boxes)

    def result(self) -> Scores:
        """Adds the median gap in degrees between the longer sides of true and found boxes."""
        scores, errors = super().result(), collections.defaultdict(list)
        for _, truth, found in self._point.pairs:
            if truth and found and truth["obb"][2] >= _MIN_ASPECT_RATIO * truth["obb"][3]:
                gap = math.degrees(found["obb"][4] - truth["obb"][4])
                errors[self._point.label_of(truth)].append(abs((gap + 90) % 180 - 90))
        names = enumerate(self._model.class_names)
        return scores | {
            "median_angle_error": _median([each for own in errors.values() for each in own]),
            "angle_error_per_class": {name: _median(errors[label]) for label, name in names},
            "per_class_columns": [*scores["per_class_columns"], "angle_error"],
        }

    def _area(self, entry: Document) -> float:
        return entry["obb"][2] * entry["obb"][3]

    def _region(self, corners: np.ndarray) -> Instance:
        fields = {"oriented_boxes": np.array(tightest_rectangle(corners))}
        return super()._region(corners)._replace(fields=fields)


def _median(values: list[float]) -> float | None:
    return float(np.median(values)) if values else None
