"""What every recipe needs around `compile` and `fit`."""

from zoo.tasks.panoptic import grouping
from zoo.training import callbacks, modes
from zoo.training.run import Run
from zoo.training.setup.building import create_backbone, create_model, cross_entropy
from zoo.training.setup.optimizers import create_optimizer, optimization_options

__all__ = [
    "Run",
    "callbacks",
    "create_backbone",
    "create_model",
    "create_optimizer",
    "cross_entropy",
    "grouping",
    "modes",
    "optimization_options",
]
