"""One object for each task: the only place that knows which parts belong together."""

from zoo.tasks import classification, detection, gan, panoptic, prompts, segmentation, video  # noqa: F401
from zoo.tasks.task import Task, find, list_tasks, of, register

__all__ = ["Task", "find", "list_tasks", "of", "register"]
