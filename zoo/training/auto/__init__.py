"""`--config=auto` and `realtime`: they measure the training images, and choose the settings."""

from zoo.training.auto import classification, detection, panoptic, realtime, segmentation  # noqa: F401
from zoo.training.auto.choice import Choice, Problem, apply_auto, choose

__all__ = ["Choice", "Problem", "apply_auto", "choose"]
