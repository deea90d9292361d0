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


def portable_kernels() -> Any:
    """As `stock_kernels`, in the forms that the converters to ONNX and LiteRT handle well."""
    return _requesting("portable")


def use_tuned_kernels() -> bool:
    """True on a machine without accelerators, the only kind on which they were measured."""
    return _requested is None and all(
        device.device_type == "CPU" for device in tf.config.list_logical_devices()
    )


def use_portable_kernels() -> bool:
    return _requested == "portable"


@contextlib.contextmanager
def _requesting(kind: str) -> Iterator[None]:
    global _requested
    before, _requested = _requested, kind
    try:
        yield
    finally:
        _requested = before
