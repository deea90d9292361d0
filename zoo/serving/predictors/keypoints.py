"""Subjects and their keypoints for each image."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

from zoo.data.instances import Instance
from zoo.data.writers import deeplabcut
from zoo.serving.predictors.base import OpenVideoFile
from zoo.serving.predictors.detection import DetectionPredictor
from zoo.serving.results.base import Arrays, Input, Result
from zoo.serving.results.keypoints import KeypointResult


class KeypointPredictor(DetectionPredictor):
    """The predictor of a `KeypointDetector`. For a video, it also writes DeepLabCut's CSV."""

    conventions: ClassVar = DetectionPredictor.conventions | {
        "keypoints": "x and y in the input's pixels and a score, in the order of keypoint_names"
    }

    def result(self, item: Input, prediction: Arrays) -> Result:
        result = KeypointResult(prediction, item, self.model.class_names)
        result.keypoint_names = list(self.model.keypoint_names)
        result.skeleton = [list(edge) for edge in self.model.skeleton]
        return result

    @property
    def video_files(self) -> Mapping[str, OpenVideoFile]:
        names, is_single = list(self.model.keypoint_names), self.model.has_one_subject
        return {"_keypoints.csv": functools.partial(deeplabcut.writing, names, is_single)}

    def metadata(self) -> dict[str, Any]:
        stored = self.model.get_config()
        return super().metadata() | {key: stored[key] for key in ("keypoint_names", "skeleton")}

    def _further_columns(self, instance: Instance) -> dict[str, Any]:
        return {"keypoints": instance.fields["keypoints"].astype(float).round(3).ravel().tolist()}
