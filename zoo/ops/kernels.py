"""Chooses between the tuned CPU kernels, Keras' own and those for export."""

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

# Not thread-local: replicas are traced in threads of their own.
_requested: str | None = None


def stock_kernels() -> Any:
    """Makes every layer that is traced or run inside the block use stock ops, as XLA needs."""
    return _requesting("stock")


def portable_kernels(*, frugal: bool = False) -> Any:
    """As `stock_kernels`, in the forms that the converters to ONNX and LiteRT handle well."""
    return _requesting("frugal" if frugal else "portable")


def use_tuned_kernels() -> bool:
    """True on a machine without accelerators, the only kind on which they were measured."""
    return _requested is None and all(
        device.device_type == "CPU" for device in tf.config.list_logical_devices()
    )


def use_portable_kernels() -> bool:
    return _requested in ("portable", "frugal")


def use_frugal_kernels() -> bool:
    """Whether to use the tuned kernels that save arithmetic, which helps other CPU runtimes too."""
    return _requested == "frugal" or use_tuned_kernels()


@contextlib.contextmanager
def _requesting(kind: str) -> Iterator[None]:
    global _requested
    before, _requested = _requested, kind
    try:
        yield
    finally:
        _requested = before
