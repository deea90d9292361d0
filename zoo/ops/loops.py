"""Loops whose steps run one at a time, and may change their shapes from step to step."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
from keras import ops

from zoo.ops import native
from zoo.ops.backend import Tensor, Tensors, native_on_tensorflow


@native_on_tensorflow(native.repeat)
def repeat(times: Any, step: Callable[[Any, Any], Any], state: Any) -> Any:
    """Replaces `state` by `step(index, state)`, so many `times`."""
    for index in range(times):
        state = step(index, state)
    return state


@native_on_tensorflow(native.map_batch)
def map_batch(
    function: Callable[[Tensors], Tensors], batch: Tensors, dtypes: Mapping[str, str]
) -> Tensors:
    """Runs `function` on each sample, and stacks its outputs, which have these `dtypes`."""
    count = len(keras.tree.flatten(batch)[0])
    return _stacked([function({k: v[row] for k, v in batch.items()}) for row in range(count)])


@native_on_tensorflow(native.scan)
def scan(
    step: Callable[[Tensor, Tensors], tuple[Tensors, Tensors]],
    items: Tensor,
    state: Tensors,
    dtypes: Mapping[str, str],
) -> Tensors:
    """Stacks `outputs` of `outputs, state = step(item, state)`. Empty axes of `state` may grow."""
    rows = []
    for item in items:
        outputs, state = step(item, state)
        rows.append(outputs)
    return _stacked(rows)


def _stacked(rows: list[Tensors]) -> Tensors:
    return {name: ops.stack([row[name] for row in rows]) for name in rows[0]}
