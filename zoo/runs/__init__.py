"""A run's directory and its files, and the loading of a trained model."""

from zoo.runs.trained_model import TrainedModel, load

__all__ = ["TrainedModel", "load"]
