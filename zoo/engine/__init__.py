"""The base class whose `fit` gives the same model on any devices."""

from zoo.engine.model import Model
from zoo.engine.phase import Phase

__all__ = ["Model", "Phase"]
