"""What every recipe needs around `compile` and `fit`."""

from zoo.training import callbacks, modes
from zoo.training.building import create_backbone, create_model, cross_entropy
from zoo.training.optimizers import create_optimizer, optimization_options
from zoo.training.predictors import grouping, selection
from zoo.training.run import Run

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
    "selection",
]
