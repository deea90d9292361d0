"""Oriented boxes for each image."""

from typing import Any, ClassVar

import tensorflow as tf

from zoo.data.instances import Instance
from zoo.layers.resizing import Canvas
from zoo.ops.detection import oriented
from zoo.serving.predictors.detection import DetectionPredictor
from zoo.serving.results.base import Arrays, Input, Result
from zoo.serving.results.oriented import OrientedResult


class OrientedPredictor(DetectionPredictor):
    """The predictor of an `OrientedDetector`. It adds each box's "corners"."""

    conventions: ClassVar = DetectionPredictor.conventions | {
        "oriented_boxes": "centre x, centre y, longer side and shorter side in the input's pixels, "
        "and the longer side's angle in radians, clockwise on the screen",
        "corners": "x and y of each oriented box's 4 corners, clockwise on the screen",
    }

    def predict_batch(self, images: tf.Tensor | Canvas) -> dict[str, tf.Tensor]:
        return _with_corners(super().predict_batch(images))

    def result(self, item: Input, prediction: Arrays) -> Result:
        return OrientedResult(prediction, item, self.model.class_names)

    def _further_columns(self, instance: Instance) -> dict[str, Any]:
        return {
            "oriented_box": instance.fields["oriented_boxes"].astype(float).round(4).tolist(),
            "corners": instance.fields["corners"].astype(float).round(2).tolist(),
        }

    def _outputs(self, canvas: Canvas) -> dict[str, tf.Tensor]:
        return _with_corners(super()._outputs(canvas))


def _with_corners(outputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    return outputs | {"corners": oriented.corners(outputs["oriented_boxes"])}
