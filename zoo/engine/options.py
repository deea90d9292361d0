"""What `Model.compile` was told, beyond what Keras keeps."""

import dataclasses
from collections.abc import Mapping

import keras


@dataclasses.dataclass(frozen=True)
class CompileOptions:
    """The options of `Model.compile`. Not a dict, so that Keras neither tracks nor saves them."""

    losses: Mapping[str, keras.losses.Loss]
    loss_weights: Mapping[str, float]
    scale_loss: bool
    seed: int
    l2: float
    learning_rate_scales: Mapping[str, float]
    jit_compile: bool | str
    trace_per_shape: bool
    serialized: dict[str, object]
