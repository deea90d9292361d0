"""What a task supplies in order to be scored."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo.data import Record

Scores = dict[str, Any]

_ERRORS = ("abs_rel", "frechet_distance", "kid", "l1", "silog", "sq_rel")


def better_is(score: str) -> str:
    """Either "min" or "max", for a key of the scores or of the logs."""
    return "min" if "loss" in score or score.removeprefix("val_") in _ERRORS else "max"


class Evaluator(Protocol):
    """Measures samples on a device, and adds the measurements up on the host.

    Attributes:
        main_score: The key of `result` by which the best model is chosen. See `better_is`.
        headlines: The keys that each epoch's line shows, and that `--weights_path` may use.
        image_score: What `update` returns, in words.
    """

    main_score: str
    headlines: Sequence[str]
    image_score: str

    def measure(self, sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Runs the model on one unbatched sample. This is traced, once per device."""

    def reset(self) -> None: ...

    def update(
        self, record: Record, sample: dict[str, np.ndarray], measured: dict[str, np.ndarray]
    ) -> float | None:
        """Returns a score of this image alone, higher for better, if it can have one."""

    def state(self) -> Any:
        """What has been added up so far, in a form that JSON can carry to other workers."""

    def merge(self, state: Any) -> None: ...

    def result(self) -> Scores: ...

    def details(self) -> dict[str, Any]:
        """For the report: a "confusion" matrix, or each class's "precision" by recall."""

    def documents(self) -> dict[str, Any]:
        """What to write as JSON beside the scores, by path within the run."""

    def draw(
        self, record: Record, sample: dict[str, np.ndarray], measured: dict[str, np.ndarray]
    ) -> Image.Image:
        """A picture of the prediction beside the truth."""


@runtime_checkable
class ClipEvaluator(Evaluator, Protocol):
    """Is given each clip's frames in order, on one device.

    `measure` finds a "memory" in its sample, and returns one for the next frame under that key.
    """

    def first_memory(self) -> dict[str, tf.Tensor]: ...

    def memory_spec(self) -> dict[str, tf.TensorSpec]: ...
