"""A training step is a list of phases."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import keras

from zoo.errors import UserError
from zoo.losses import LossTerm
from zoo.ops.backend import Tensor

Batch: TypeAlias = Any
"""One replica's part of a batch: a tensor, or a tuple or dict of tensors, each `[b, ...]`."""
Losses = Mapping[str, LossTerm | Tensor]


@dataclasses.dataclass(frozen=True)
class Phase:
    """One forward pass, one backward pass and one update. A GAN has two; most models have one.

    Attributes:
        name: Identifies the phase's state in a checkpoint.
        variables: The only variables that the phase updates.
        optimizer: A Keras optimizer that no other phase uses.
        losses: Maps one replica's batch to named losses, as `Model.compute_losses` returns them.
        parts: Cuts a batch into several, for an update on each in turn.
        ahead: Begins the forward pass before any phase has run, so that earlier phases can use
            its results. What it returns is the batch of every phase.
        statistics: Untrained weights, such as a norm's, that `use_ema` is to average as well.
    """

    name: str
    variables: Sequence[keras.Variable]
    optimizer: keras.optimizers.Optimizer
    losses: Callable[[Batch], Losses]
    parts: Callable[[Batch], Sequence[Batch]] | None = None
    statistics: Sequence[keras.Variable] = ()
    ahead: Callable[[Batch], Batch] | None = None

    def __post_init__(self) -> None:
        if self.ahead and self.parts:
            raise UserError(f"The phase {self.name!r} cannot have both `ahead` and `parts`.")
