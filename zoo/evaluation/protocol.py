"""What a task supplies in order to be scored."""

from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from PIL import Image

Scores = dict[str, Any]


class Evaluator(Protocol):
    """Measures samples on a device, and adds the measurements up on the host.

    Attributes:
        main_score: The key of `result` by which the best model is chosen; higher is better.
    """

    main_score: str

    def measure(self, sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Runs the model on one unbatched sample. This is traced, once per device."""

    def reset(self) -> None: ...

    def update(self, sample: dict[str, np.ndarray], measured: dict[str, np.ndarray]) -> None: ...

    def state(self) -> Any:
        """What has been added up so far, in a form that JSON can carry to other workers."""

    def merge(self, state: Any) -> None: ...

    def result(self) -> Scores: ...

    def draw(self, sample: dict[str, np.ndarray], measured: dict[str, np.ndarray]) -> Image.Image:
        """A picture of the prediction beside the truth."""
