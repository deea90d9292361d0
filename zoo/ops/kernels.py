"""Chooses between the tuned CPU kernels and Keras' own."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

# Not thread-local: replicas are traced in threads of their own.
_stock_requested = False


@contextlib.contextmanager
def stock_kernels() -> Iterator[None]:
    """Makes every layer that is traced or run inside the block use stock ops, as XLA needs."""
    global _stock_requested
    before, _stock_requested = _stock_requested, True
    try:
        yield
    finally:
        _stock_requested = before


def use_tuned_kernels() -> bool:
    """True on a machine without accelerators, the only kind on which they were measured."""
    return not _stock_requested and all(
        device.device_type == "CPU" for device in tf.config.list_logical_devices()
    )
