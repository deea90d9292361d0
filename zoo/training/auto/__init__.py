"""`--config=auto` and `realtime`: they measure the training images, and choose the settings."""

from zoo.training.auto import (  # noqa: F401
    classification,
    detection,
    keypoints,
    oriented,
    panoptic,
    realtime,
    segmentation,
)
from zoo.training.auto.choice import Choice, Problem, apply_auto, choose

__all__ = ["Choice", "Problem", "apply_auto", "choose"]
