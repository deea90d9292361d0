"""Vision models for Keras 3 on TensorFlow. Start with `zoo.load` or `zoo.train`."""

import importlib
import os
from typing import Any

__version__ = "0.2.0"
__all__ = ["Result", "TrainedModel", "__version__", "load", "train"]

# Keeps large buffers between steps. Plain malloc returns them to the system and faults them in.
# TensorFlow reads this when it makes its first tensor, so it may have been imported already.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'zoo' has no attribute {name!r}")
    return getattr(importlib.import_module("zoo.api"), name)
