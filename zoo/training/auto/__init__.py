"""`--config=auto`: opens the data, measures its training images, and chooses the settings."""

from zoo.training.auto import classification, detection, panoptic, segmentation  # noqa: F401
from zoo.training.auto.choice import Choice, Problem, apply_auto, choose

__all__ = ["Choice", "Problem", "apply_auto", "choose"]
