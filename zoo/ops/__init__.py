"""Tensor functions without weights."""

from zoo.ops import random
from zoo.ops.kernels import stock_kernels

__all__ = ["random", "stock_kernels"]
