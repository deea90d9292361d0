"""Chooses between the tuned CPU kernels, Keras' own and those for export."""

import contextlib
from collections.abc import Iterator
from typing import Any

from zoo.ops import accelerators
from zoo.ops.backend import ON_TENSORFLOW

# Not thread-local: replicas are traced in threads of their own.
_requested: str | None = None


def stock_kernels() -> Any:
    """Makes every layer that is traced or run inside the block use stock ops."""
    return _requesting("stock")


def xla_kernels() -> Any:
    """Makes layers inside the block use stock ops, except those that XLA compiles badly."""
    return _requesting("xla")


def portable_kernels(*, low_flop: bool = False) -> Any:
    """Makes layers inside the block use the ops that the ONNX and LiteRT converters handle."""
    return _requesting("low_flop" if low_flop else "portable")


def use_fused_kernels() -> bool:
    """Returns whether TensorFlow runs op by op: XLA fuses by itself, and exports must not fuse."""
    return ON_TENSORFLOW and _requested is None


def use_tuned_kernels() -> bool:
    """Returns whether to use the CPU kernels: on TensorFlow, where there is no accelerator."""
    return use_fused_kernels() and accelerators.first() is None


def use_portable_kernels() -> bool:
    """Returns whether the code runs inside `portable_kernels`, on TensorFlow."""
    return ON_TENSORFLOW and _requested in ("portable", "low_flop")


def use_xla_kernels() -> bool:
    """Returns whether the code runs inside `xla_kernels`."""
    return _requested == "xla"


def use_low_flop_kernels() -> bool:
    """Returns whether to use the kernels that save arithmetic, which helps any CPU runtime."""
    return _requested == "low_flop" or use_tuned_kernels()


@contextlib.contextmanager
def _requesting(kind: str) -> Iterator[None]:
    global _requested
    before, _requested = _requested, kind
    try:
        yield
    finally:
        _requested = before
