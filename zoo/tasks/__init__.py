"""One object for each task: the only place that knows which parts belong together."""

from zoo.tasks import (  # noqa: F401
    classification,
    detection,
    gan,
    keypoints,
    oriented,
    panoptic,
    prompts,
    segmentation,
    video,
)
from zoo.tasks.task import Task, find, list_tasks, of, register

__all__ = ["Task", "find", "list_tasks", "of", "register"]
