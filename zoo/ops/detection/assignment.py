"""The Hungarian matching, as tensor ops, so that it runs on the device and XLA compiles it."""

from keras import ops

from zoo.ops.backend import Tensor
from zoo.ops.indexing import argmax, gather

_NONE = -1
_MAX_COST = 1e6


def linear_sum_assignment(costs: Tensor, is_valid: Tensor) -> Tensor:
    """Assigns each valid row its own column at the minimum total cost, as SciPy's does.

    Rows are added one by one, along the shortest augmenting path (Jonker and Volgenant, 1987).

    Args:
        costs: Float `[B, rows, columns]`. What is not finite counts as high.
        is_valid: Boolean `[B, rows]`. Valid rows beyond the number of columns are left out.

    Returns:
        The row of each column, int32 `[B, columns]`, or -1.
    """
    costs = ops.stop_gradient(ops.where(ops.abs(costs) < _MAX_COST, costs, _MAX_COST))
    is_valid &= ops.cumsum(ops.cast(is_valid, "int32"), axis=1) <= ops.shape(costs)[2]

    def add_row(row: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        owners, prices = state
        end, previous, savings = _shortest_path(costs, owners, prices, row, is_valid[:, row])
        return _augmented(owners, previous, end, row), prices - savings

    prices = ops.zeros_like(costs[:, 0])
    start = ops.zeros_like(prices, "int32") + _NONE, prices
    numbers = ops.arange(ops.shape(costs)[1], dtype="int32") + 1
    rows = ops.max(ops.where(is_valid, numbers, 0), initial=0)  # Most are padding, at the end.
    return ops.fori_loop(0, rows, add_row, start)[0]


def _shortest_path(
    costs: Tensor, owners: Tensor, prices: Tensor, row: Tensor, is_searching: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Runs Dijkstra's search from `row` to a free column, in all images at once.

    Returns that column, `[B]`; the one before each column on its path; and the fall in prices.
    """

    def visit(
        is_searching: Tensor, column: Tensor, lengths: Tensor, previous: Tensor, is_done: Tensor
    ) -> tuple[Tensor, ...]:
        nearest = argmax(ops.where(is_done, -float("inf"), -lengths), 1)
        column = ops.where(is_searching, nearest, column)
        is_done |= _is_column(column, owners)
        owner = _at(owners, column)
        is_searching &= owner != _NONE

        # The path goes on through the row that would lose this column.
        reduced = _at(costs, owner) - prices
        onward = reduced + (_at(lengths, column) - _at(reduced, column))[:, None]
        is_shorter = is_searching[:, None] & ~is_done & (onward < lengths)
        previous = ops.where(is_shorter, column[:, None], previous)
        return is_searching, column, ops.where(is_shorter, onward, lengths), previous, is_done

    none = ops.zeros_like(owners) + _NONE
    _, end, lengths, previous, is_done = ops.while_loop(
        lambda is_searching, *_: ops.any(is_searching),
        visit,
        (is_searching, none[:, 0], costs[:, row] - prices, none, none != _NONE),
    )
    return end, previous, ops.where(is_done, _at(lengths, end)[:, None] - lengths, 0)


def _augmented(owners: Tensor, previous: Tensor, end: Tensor, row: Tensor) -> Tensor:
    """Hands each column on the path to the owner of the one before, and the first to `row`."""

    def hand_over(column: Tensor, owners: Tensor) -> tuple[Tensor, Tensor]:
        before = ops.where(column == _NONE, _NONE, _at(previous, column))
        heir = ops.where(before == _NONE, row, _at(owners, before))
        return before, ops.where(_is_column(column, owners), heir[:, None], owners)

    return ops.while_loop(lambda column, _: ops.any(column != _NONE), hand_over, (end, owners))[1]


def _at(values: Tensor, indices: Tensor) -> Tensor:
    return gather(values, ops.maximum(indices, 0), batch_dims=1)


def _is_column(column: Tensor, owners: Tensor) -> Tensor:
    return ops.arange(ops.shape(owners)[1], dtype="int32") == column[:, None]
