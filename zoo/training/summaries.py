"""Writes TensorBoard's event files."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from zoo import files
from zoo.config import RecipeConfig

_MAX_CLASS_CURVES = 1000  # Each is a chart of its own, and nobody could look through more.


class Summaries:
    """One of a run's curves, "train" or "validation", against the step."""

    def __init__(self, config: RecipeConfig, name: str) -> None:
        self.path = (
            config.output.tensorboard_path or config.output.model_dir / "tensorboard"
        ) / name
        with self._writing():
            self._writer = tf.summary.create_file_writer(str(self.path))

    def write(
        self,
        step: int,
        scalars: Mapping[str, Any],
        pictures: Mapping[str, Image.Image] | None = None,
    ) -> None:
        with self._writing(), self._writer.as_default(step):
            for name, value in scalars.items():
                if isinstance(value, float):
                    tf.summary.scalar(name, value)
            for name, picture in (pictures or {}).items():
                tf.summary.image(f"overlays/{name}", np.asarray(picture)[None])
            self._writer.flush()

    def write_scores(self, scores: Mapping[str, Any], pictures: Mapping[str, Image.Image]) -> None:
        by_class = scores["per_class"] if len(scores["per_class"]) <= _MAX_CLASS_CURVES else {}
        per_class = {f"per_class/{name}": value for name, value in by_class.items()}
        self.write(scores["step"], {**scores, **per_class}, pictures)

    def close(self) -> None:
        with contextlib.suppress(tf.errors.OpError):
            self._writer.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            cause = error.message.rpartition("; ")[2].partition("\n")[0]
            raise files.write_error(self.path, OSError(cause)) from error
