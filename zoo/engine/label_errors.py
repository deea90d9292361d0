"""Lets a step report labels that cannot be right, without stopping to tell the host.

XLA drops assertions, and a look at each batch on the host would slow the step. So an error leaves
the step as one more row beside the losses, and is raised when the host next reads those.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from contextvars import ContextVar

import numpy as np
from keras import ops

from zoo.errors import UserError
from zoo.ops import replicas
from zoo.ops.backend import ON_TENSORFLOW, Tensor, tf

_PREFIX = "error: "

_reports: ContextVar[list[tuple[str, Tensor]] | None] = ContextVar("label errors", default=None)


def report(message: str, value: Tensor, unless: Tensor | bool = False) -> None:
    """Ends `fit` or `evaluate` with `message` if the scalar `value` is above 0 on any replica.

    Args:
        message: A `{}` in it stands for the highest value.
        unless: A boolean scalar. Once it is true on any replica, the epoch has no such error.
    """
    pair = ops.stack([ops.cast(value, "float32"), ops.cast(unless, "float32")])
    reports = _reports.get()
    if reports is not None:
        reports.append((message, pair))
    elif ON_TENSORFLOW:  # The user's own loop has called `compute_losses`.
        tf.debugging.Assert((pair[0] <= 0) | (pair[1] > 0), [message, value])


def checked_classes(ids: Tensor, count: int, ignored: Collection[int] = ()) -> Tensor:
    """Reports class ids, of any shape, that are neither from 0 to `count - 1` nor `ignored`.

    Returns the ids with 0 in place of those, so that no weight becomes NaN before the error.
    """
    whole = ops.cast(ids, "int32")
    is_valid = (whole >= 0) & (whole < count)
    for label in ignored:
        is_valid |= whole == label
    strays = ops.cast(ops.where(is_valid, 0, whole), "float32")
    others = "".join(f" The label {label} is ignored." for label in sorted(ignored))
    rule = f"Classes count from 0 and must be below {count}, but one is "
    remedy = f".{others} Correct the labels, or give the model their number of classes."
    report(rule + "{}" + remedy, ops.max(strays, initial=0))
    report(rule + "-{}" + remedy, ops.max(-strays, initial=0))
    return ops.where(is_valid, ids, ops.zeros_like(ids))


@contextlib.contextmanager
def collecting() -> Iterator[dict[str, tf.Tensor]]:
    """Yields a dict that, after the block, has the value and `unless`, `[2]`, of each message.

    All replicas get the same rows.
    """
    rows: dict[str, tf.Tensor] = {}
    reports: list[tuple[str, Tensor]] = []
    token = _reports.set(reports)
    try:
        yield rows
    finally:
        _reports.reset(token)
    if not reports:
        return
    pairs = tf.stack([pair for _, pair in reports])
    if replicas.count() > 1:
        pairs = tf.reduce_max(replicas.stack(pairs), axis=0)
    for (message, _), row in zip(reports, tf.unstack(pairs), strict=True):
        rows[_PREFIX + message] = tf.maximum(row, rows.get(_PREFIX + message, 0.0))


def is_error(name: str) -> bool:
    """Tells the row of an error from that of a loss, by its name."""
    return name.startswith(_PREFIX)


def without_errors(rows: Mapping[str, np.ndarray], excused: set[str]) -> dict[str, np.ndarray]:
    """Raises the first error that a step has reported, or else returns the rows of the losses.

    Args:
        excused: The errors whose `unless` has been true. This step's are added to it.
    """
    errors = {name: row for name, row in rows.items() if is_error(name)}
    excused.update(name for name, (_, unless) in errors.items() if unless > 0)
    for name, (value, _) in errors.items():
        if value > 0 and name not in excused:
            raise UserError(name.removeprefix(_PREFIX).replace("{}", f"{value:.0f}"))
    return {name: row for name, row in rows.items() if name not in errors}
