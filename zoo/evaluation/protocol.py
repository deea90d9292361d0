"""What a task supplies in order to be scored."""

import abc
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo.data import Record
from zoo.errors import UserError
from zoo.models import Thresholds
from zoo.reporting.glossary import direction_by_name

Scores = dict[str, Any]
Arrays = dict[str, np.ndarray]
Draw = Callable[[], Image.Image | None]
Offer = Callable[[Record, float | None, Draw], None]
"""Offers the report an image, with its score and a function that draws it."""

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
    direction = direction_by_name(name)
    _log.warning(
        "Assuming from its name that a %s %s is better. To confirm that, set directions = %s in "
        "the evaluator, or give the callback a mode.",
        "lower" if direction == "min" else "higher",
        name,
        {name: direction},
    )
    return direction


class FixedThresholds(NamedTuple):
    """The thresholds that `predict` applies, for an evaluation that must not choose its own.

    Attributes:
        thresholds: Of the model's own classes.
        source: Whether they are stored in the model, are its default, or were given by the user.
        labels: If classes are matched by name, the data's class for each of the model's, or -1.
    """

    thresholds: Thresholds
    source: Literal["stored", "default", "given"]
    labels: Sequence[int] | None = None


class Evaluator(abc.ABC):
    """Measures samples on a device, and adds the measurements up on the host.

    Attributes:
        main_score: The key of `result` by which the best model is chosen.
        directions: "min" or "max", whichever is better, for the main score and any others.
        headlines: The keys that each epoch's line shows, and that `--weights_path` may use.
        image_score: What `update` returns, in words.
        worst_shown: How many of the lowest-scoring images the report shows.
        is_stateful: Whether it must be given each clip's frames in order, on one device. Then
            `measure` finds a "memory" in its sample, and returns the next one under that key.
        fixed_thresholds: If set before `measure` is traced, an evaluator that would choose score
            thresholds counts right and wrong predictions at these instead.
    """

    main_score: str
    directions: Mapping[str, str]
    headlines: Sequence[str]
    image_score: str
    worst_shown: int = 4
    is_stateful: bool = False
    fixed_thresholds: FixedThresholds | None = None

    @abc.abstractmethod
    def measure(self, sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Runs the model on one sample, whose "image" is `[H, W, 3]`. Each device traces it."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forgets what has been added up."""

    @abc.abstractmethod
    def update(self, record: Record, sample: Arrays, measured: Arrays) -> float | None:
        """Adds one image, and returns its own score, higher for better, if it can have one."""

    @abc.abstractmethod
    def state(self) -> Any:
        """Returns what has been added up so far, in a form that JSON can carry to other workers."""

    @abc.abstractmethod
    def merge(self, state: Any) -> None:
        """Adds a `state`, which may be another worker's."""

    @abc.abstractmethod
    def result(self) -> Scores:
        """Returns the scores by name, with one for each class name under "per_class"."""

    def details(self) -> dict[str, Any]:
        """Returns data for the report: a "confusion" matrix, or each class's "precision" curve."""
        return {}

    def documents(self) -> dict[str, Any]:
        """Returns what to write as JSON beside the scores, by path within the run."""
        return {}

    def draw(self, record: Record, sample: Arrays, measured: Arrays) -> Image.Image | None:
        """Draws the prediction beside the truth, if that does not have to wait for `review`."""
        return None

    def review(self, records: Sequence[Record], offer: Offer) -> dict[str, Any]:
        """Offers the images whose scores and pictures depend on `result`, and returns more details.

        Only the chief calls it, with the `records` of all workers.
        """
        return {}

    def first_memory(self) -> dict[str, tf.Tensor]:
        """Returns the memory before a clip's first frame."""
        return {}

    def memory_spec(self) -> dict[str, tf.TensorSpec]:
        """Returns the shapes and dtypes of the memory at any frame."""
        return {}
