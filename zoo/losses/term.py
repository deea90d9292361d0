"""A loss as a sum and a count."""

from typing import Any, NamedTuple

import keras
from keras import ops

from zoo.ops import replicas
from zoo.ops.backend import Tensor


class LossTerm(NamedTuple):
    """One replica's share of a mean. The loss is the sum of all totals over that of all counts.

    A mean of the replicas' own means would be wrong whenever their counts differ.
    """

    total: Tensor
    count: Tensor


class TermLoss(keras.losses.Loss):
    """A Keras loss that is defined by a `LossTerm`. It works in a stock model too."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name)

    def term(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None) -> LossTerm:
        """Returns the scalar sum and count of the loss on this replica's `[b, ...]`."""
        raise NotImplementedError

    def __call__(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> Tensor:
        total, count = self.term(y_true, y_pred, sample_weight)
        return ops.divide_no_nan(total, replicas.total(count))

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name}
