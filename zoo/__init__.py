"""Vision models for Keras 3 on TensorFlow. Start with `from zoo import models`."""

__version__ = "0.1.0"

__all__ = ["__version__"]
