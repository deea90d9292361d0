"""A run's directory and its files, and the loading and use of a trained model."""

from zoo.runs.loading import load
from zoo.runs.trained_model import TrainedModel

__all__ = ["TrainedModel", "load"]
