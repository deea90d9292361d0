"""A training step is a list of phases."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras

from zoo.errors import UserError
from zoo.losses import LossTerm

Losses = Mapping[str, LossTerm | Any]


@dataclasses.dataclass(frozen=True)
class Phase:
    """One forward pass, one backward pass and one update. A GAN has two; most models have one.

    Attributes:
        name: Identifies the phase's state in a checkpoint.
        variables: The only variables that the phase updates.
        optimizer: A Keras optimizer that no other phase uses.
        losses: From one replica's batch to named losses, as `Model.compute_losses` returns them.
        parts: Cuts a batch into several, for an update on each in turn.
        ahead: Begins the forward pass before any phase has run, so that earlier phases can use
            its results. What it returns is the batch of every phase.
        statistics: Untrained weights, such as a norm's, that `use_ema` is to average as well.
    """

    name: str
    variables: Sequence[keras.Variable]
    optimizer: keras.optimizers.Optimizer
    losses: Callable[[Any], Losses]
    parts: Callable[[Any], Sequence[Any]] | None = None
    statistics: Sequence[keras.Variable] = ()
    ahead: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        if self.ahead and self.parts:
            raise UserError(f"The phase {self.name!r} cannot both begin ahead and have parts.")
