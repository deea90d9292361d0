"""Reads LabelMe's points, which a `group_id` ties to a box."""

from pathlib import Path

from zoo.data.readers.keypoints import subjects
from zoo.data.readers.keypoints.subjects import Keypoint
from zoo.data.readers.objects.labelme import LabelMeFile, LabelMeObjects, LabelMeShape
from zoo.data.readers.objects.shapes import Shape
from zoo.data.records import Record
from zoo.data.skeletons import HIDDEN, VISIBLE

_HIDDEN_FLAGS = "hidden", "occluded"


class LabelMeSubjects(LabelMeObjects):
    def _is_read(self, shape: LabelMeShape) -> bool:
        return shape.has_area or (shape.kind in ("point", "points") and len(shape.points) == 1)

    def _record(
        self,
        name: str,
        image: Path,
        path: Path,
        content: LabelMeFile,
        labels: dict[str, int],
        masks: bool,
    ) -> Record:
        boxes: list[Shape] = [shape for shape in content.drawn if shape.is_object]
        keypoints = [
            Keypoint(shape.label, *shape.points[0], _visibility(shape), shape.group_id)
            for shape in content.shapes
            if self._is_read(shape) and not shape.has_area
        ]
        own = subjects.grouped(boxes, keypoints, str(path))
        return subjects.record_of(name, image, path, own, labels, content.size)


def _visibility(shape: LabelMeShape) -> int:
    flags = shape.flags if isinstance(shape.flags, dict) else {}
    is_hidden = any(value and str(key).lower() in _HIDDEN_FLAGS for key, value in flags.items())
    return HIDDEN if is_hidden else VISIBLE
