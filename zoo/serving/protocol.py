"""What a task supplies in order to predict and be exported."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

IMAGES = tf.TensorSpec([None, None, None, 3], tf.uint8, name="images")


class Signature(NamedTuple):
    """What an exported model does, the input that it takes, and facts for its `model.json`."""

    function: Callable[[tf.Tensor], dict[str, tf.Tensor]]
    input: tf.TensorSpec
    facts: dict[str, Any]


class Predictor(Protocol):
    """`predict` and the exported model both call `answer`, so they cannot disagree.

    Attributes:
        suffixes: What follows an image's stem in the name of each file written for it; the
            overlay's comes last.
    """

    model: keras.Model
    suffixes: tuple[str, ...]

    def answer(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        """From uint8 RGB `[B, H, W, 3]` to named outputs in the images' own pixels."""

    def write(
        self, name: str, paths: list[Path], image: np.ndarray, answer: dict[str, np.ndarray]
    ) -> None:
        """Saves the answer for the file `name`, to one path for each of `suffixes`."""

    def finish(self, output_dir: Path) -> None:
        """Saves what belongs to all the images together."""

    def signature(self) -> Signature: ...
