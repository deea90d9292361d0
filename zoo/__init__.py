"""Vision models for Keras 3 on TensorFlow. Start with `from zoo import models`."""

from zoo import aliases

__version__ = "0.1.0"
__all__ = ["__version__"]

aliases.install()
