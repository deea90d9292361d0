"""What a task supplies in order to be scored."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo.data import Record
from zoo.errors import UserError

Scores = dict[str, Any]

_ERROR_WORDS = (
    r"error|distance|entropy|perplexity|hausdorff|silog|"
    r"(^|_)(err|mae|mape|r?msl?e|nll|epe|[ckw]er|[fk]id|lpips|l[12]|rel|hd\d*)(_|$)"
)
_log = logging.getLogger(__name__)


def better_is(score: str, evaluator: object = None) -> str:
    """Returns "min" or "max", whichever is better, for a key of the scores or of the logs.

    A score that the evaluator's `directions` lack goes by its name, with a warning.
    """
    name = score.removeprefix("val_")
    if direction := getattr(evaluator, "directions", {}).get(name):
        if direction not in ("min", "max"):
            raise UserError(f"The direction of {name} must be 'min' or 'max', not {direction!r}.")
        return direction
    if "loss" in name:
        return "min"
    direction = "min" if re.search(_ERROR_WORDS, name.lower()) else "max"
    _log.warning(
        "Assuming from its name that a %s %s is better. To confirm that, set directions = %s in "
        "the evaluator, or give the callback a mode.",
        "lower" if direction == "min" else "higher",
        name,
        {name: direction},
    )
    return direction


class Evaluator(Protocol):
    """Measures samples on a device, and adds the measurements up on the host.

    Attributes:
        main_score: The key of `result` by which the best model is chosen.
        directions: "min" or "max", whichever is better, for the main score and any others.
        headlines: The keys that each epoch's line shows, and that `--weights_path` may use.
        image_score: What `update` returns, in words.
    """

    main_score: str
    directions: Mapping[str, str]
    headlines: Sequence[str]
    image_score: str

    def measure(self, sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Runs the model on one sample, whose "image" is `[H, W, 3]`. Each device traces it."""

    def reset(self) -> None:
        """Forgets what has been added up."""

    def update(
        self, record: Record, sample: dict[str, np.ndarray], measured: dict[str, np.ndarray]
    ) -> float | None:
        """Adds one image, and returns its own score, higher for better, if it can have one."""

    def state(self) -> Any:
        """Returns what has been added up so far, in a form that JSON can carry to other workers."""

    def merge(self, state: Any) -> None:
        """Adds a `state`, which may be another worker's."""

    def result(self) -> Scores:
        """Returns the scores by name, with one for each class name under "per_class"."""

    def details(self) -> dict[str, Any]:
        """Returns data for the report: a "confusion" matrix, or each class's "precision" curve."""

    def documents(self) -> dict[str, Any]:
        """Returns what to write as JSON beside the scores, by path within the run."""

    def draw(
        self, record: Record, sample: dict[str, np.ndarray], measured: dict[str, np.ndarray]
    ) -> Image.Image:
        """Draws the prediction beside the truth."""


@runtime_checkable
class ClipEvaluator(Evaluator, Protocol):
    """An evaluator that is given each clip's frames in order, on one device.

    `measure` finds a "memory" in its sample, and returns one for the next frame under that key.
    """

    def first_memory(self) -> dict[str, tf.Tensor]:
        """Returns the memory before a clip's first frame."""

    def memory_spec(self) -> dict[str, tf.TensorSpec]:
        """Returns the shapes and dtypes of the memory at any frame."""
