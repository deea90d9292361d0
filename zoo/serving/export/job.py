"""What a format is given to write."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from zoo.ops.kernels import portable_kernels
from zoo.serving.predictors.base import Signature
from zoo.serving.results.base import Arrays

Runner = Callable[[Arrays], Arrays]
"""Runs an exported model's default signature in its own runtime."""


@dataclasses.dataclass(frozen=True)
class Job:
    """One export. `metadata` is the text of `model.json`, and `calibration` has some inputs."""

    model: keras.Model
    signatures: dict[str, Signature]
    metadata: str
    precision: str
    calibration: Sequence[Arrays]
    for_cpu: bool


def portable(
    function: Callable[..., Any], inputs: Sequence[tf.TensorSpec], *, low_flop: bool = False
) -> Any:
    """Traces `function` with only the ops that the converters know."""
    return tf.function(portable_kernels(low_flop=low_flop)(function), inputs, autograph=False)
