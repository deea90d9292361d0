"""What a task supplies in order to predict and be exported."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
import tensorflow as tf

from zoo.serving import agreement

Arrays = dict[str, np.ndarray]

ALL_FORMATS = ("saved_model", "onnx", "litert")
IMAGES = tf.TensorSpec([None, None, None, 3], tf.uint8, name="images")
IMAGES_IN_WORDS = "uint8 RGB [batch, height, width, 3], upright"


class Signature(NamedTuple):
    """A function of an exported model. Callers know its inputs by the names of their specs."""

    function: Callable[..., dict[str, tf.Tensor]]
    inputs: Sequence[tf.TensorSpec]


class Exportable(Protocol):
    """`formats` are those of `ALL_FORMATS` that can hold it."""

    model: keras.Model
    formats: Sequence[str] = ("saved_model",)

    def example_calls(self, images: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        """Arguments for "serving_default", made from uint8 RGB `[H, W, 3]`."""
        return [[image[None]] for image in images]

    def agreement(self, expected: Arrays, found: Arrays, slack: float) -> float | None:
        """Between two answers of "serving_default", from 0 to 1. See `serving.agreement`."""
        key = "panoptic" if "panoptic" in expected else "labels"
        return agreement.of_labels(expected[key], found[key])

    def signatures(self) -> dict[str, Signature]:
        """By name, "serving_default" among them."""

    def facts(self) -> dict[str, Any]:
        """What the exported model's `model.json` says of it."""


class Predictor(Exportable, Protocol):
    """`predict` and the exported model both call `answer`, so they cannot disagree.

    Attributes:
        suffixes: What follows an image's stem in the name of each file written for it; the
            overlay's comes last.
        summary: The name of any file that `finish` writes.
    """

    suffixes: tuple[str, ...]
    summary: str | None = None

    def answer(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        """From uint8 RGB `[B, H, W, 3]` to named outputs in the images' own pixels."""

    def answer_whole(self, answer: Callable[[np.ndarray], Arrays], image: np.ndarray) -> Arrays:
        """For one `[H, W, 3]`, given the traced `answer` on the host. This is where to tile."""
        return answer(image)

    def write(
        self, name: str, paths: list[Path], image: np.ndarray, answer: dict[str, np.ndarray]
    ) -> None:
        """Saves the answer for the file `name`, to one path for each of `suffixes`."""

    def finish(self, output_dir: Path) -> None:
        """Saves what belongs to all the images together."""
