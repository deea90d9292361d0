"""Loops whose steps run one at a time, and may change their shapes from step to step."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
from keras import ops

from zoo.ops import native
from zoo.ops.backend import Tensor, Tensors, native_on_tensorflow


@native_on_tensorflow(native.repeat)
def repeat(times: int | Tensor, step: Callable[[Any, Any], Any], state: Any) -> Any:
    """Runs `state = step(index, state)` for each index below `times`, and returns the state.

    The state is a nest of tensors, whose shapes may change from step to step.
    """
    for index in range(times):
        state = step(index, state)
    return state


@native_on_tensorflow(native.map_batch)
def map_batch(
    function: Callable[[Tensors], Tensors], batch: Tensors, dtypes: Mapping[str, str]
) -> Tensors:
    """Runs `function` on each sample of a dict of `[B, ...]`, and stacks outputs of `dtypes`."""
    count = len(keras.tree.flatten(batch)[0])
    return _stacked([function({k: v[row] for k, v in batch.items()}) for row in range(count)])


@native_on_tensorflow(native.map_in_turn)
def map_in_turn(function: Callable[[Tensor], Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Runs `function` on each of some tensors, whose shapes may differ, one after the other.

    A plain loop would put a copy of the function into a graph for each, and run them side by side.
    """
    return [function(each) for each in inputs]


@native_on_tensorflow(native.scan)
def scan(
    step: Callable[[Tensor, Tensors], tuple[Tensors, Tensors]],
    items: Tensor,
    state: Tensors,
    dtypes: Mapping[str, str],
) -> Tensors:
    """Runs `outputs, state = step(item, state)` over `[T, ...]`, and stacks the T outputs.

    Axes of `state` that start empty may grow.
    """
    rows = []
    for item in items:
        outputs, state = step(item, state)
        rows.append(outputs)
    return _stacked(rows)


def _stacked(rows: list[Tensors]) -> Tensors:
    return {name: ops.stack([row[name] for row in rows]) for name in rows[0]}
