"""Takes callbacks' state into a checkpoint and back.

A callback of your own joins in with `get_state()`, which returns a dict that JSON can hold, and
`set_state(state)`. For Keras' callbacks, the attributes in which they keep count are used.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np

_COUNTERS = ("best", "best_epoch", "cooldown_counter", "stopped_epoch", "wait")


def collect(
    callbacks: Sequence[keras.callbacks.Callback],
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    states, arrays = {}, {}
    for key, callback in _keyed(callbacks):
        if hasattr(callback, "get_state"):
            states[key] = callback.get_state()
        else:
            kept = {name: getattr(callback, name) for name in _COUNTERS if hasattr(callback, name)}
            states[key] = {name: np.asarray(value).tolist() for name, value in kept.items()}
        for index, weight in enumerate(getattr(callback, "best_weights", None) or ()):
            arrays[f"callbacks/{key}/{index}"] = weight
    return states, arrays


def restore(
    callbacks: Sequence[keras.callbacks.Callback],
    states: dict[str, Any],
    arrays: dict[str, np.ndarray],
) -> None:
    for key, callback in _keyed(callbacks):
        if key in states and hasattr(callback, "set_state"):
            callback.set_state(states[key])
        elif key in states:
            vars(callback).update(states[key])
        if weights := [v for name, v in arrays.items() if name.startswith(f"callbacks/{key}/")]:
            callback.best_weights = weights


def _keyed(callbacks: Sequence[keras.callbacks.Callback]) -> Iterator[tuple[str, Any]]:
    """Names callbacks by class and count, so that adding one does not disturb the others.

    The names of our callbacks are thus part of the checkpoint's format.
    """
    seen: collections.Counter[str] = collections.Counter()
    for callback in callbacks:
        seen[name := type(callback).__name__] += 1
        yield f"{name}#{seen[name]}", callback
