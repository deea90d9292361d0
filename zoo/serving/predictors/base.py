"""What a task supplies in order to predict and to be exported."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from zoo import files
from zoo.config.tasks.base import Threshold, checked_threshold
from zoo.data.readers.images.decoding import Decoding
from zoo.errors import UserError
from zoo.ops.backend import ON_TENSORFLOW
from zoo.serving.predictors import agreement
from zoo.serving.results.base import NO_THRESHOLD, Arrays, Input, Result
from zoo.spool import Spool

ALL_FORMATS = ("saved_model", "onnx", "litert")
IMAGES = tf.TensorSpec([None, None, None, 3], tf.uint8, name="images")
IMAGES_IN_WORDS = "uint8 RGB [batch, height, width, 3], upright"
OVERLAY = "_overlay.jpg"
VIDEO_OVERLAY = "_overlay.mp4"
# In one batch. Past this, a CPU gains nothing and only takes more memory.
_CPU_PIXELS, _GPU_PIXELS = 300_000, 4_000_000
_MAX_BATCH_SIZE = 32

OpenVideoFile = Callable[[Path], AbstractContextManager[Callable[[Result], None]]]
"""Opens a file for a whole video. Its block gets a function that adds a frame's result."""


def traced(function: Callable[..., Any], signature: Sequence[Any] | None) -> Callable[..., Any]:
    """Makes one graph of `function` on TensorFlow. Other back ends run it op by op."""
    if not ON_TENSORFLOW:
        return function
    return tf.function(function, signature, autograph=False, reduce_retracing=True)


def refuse_options(unknown: Iterable[str], known: Sequence[str]) -> None:
    """Refuses any `unknown` keywords of `predict`, and names those that the model takes."""
    if names := ", ".join(unknown):
        takes = ", ".join(known) or "only the images"
        raise UserError(f"This model's predict does not take {names}. It takes {takes}.")


def decoding_of(model: keras.Model) -> Decoding:
    """Returns the bands and the range of values that a model was trained on."""
    settings = getattr(model, "prediction_settings", {})
    bands, value_range = settings.get("data.bands"), settings.get("data.value_range")
    return Decoding(bands and tuple(bands), value_range and tuple(value_range))


class Signature(NamedTuple):
    """A function of an exported model. Callers know its inputs by the names of their specs."""

    function: Callable[..., dict[str, tf.Tensor]]
    inputs: Sequence[tf.TensorSpec]


class Predictor:
    """Runs a model with its pre- and post-processing, for `predict` and in an export.

    Attributes:
        formats: Those of `ALL_FORMATS` that it can be exported to.
        threshold: The score that a prediction must pass, or None if the model has no use for one.
        takes_images: False for a model that samples from noise.
        takes_prompts: Whether it needs boxes or points beside each image.
        is_stateful: Whether a prediction depends on the images before it.
        summary: The name of the file that `finish` writes, if it writes one.
        has_scored_exports: Whether it has `as_prediction`.
        counts_objects: Whether its results have `counts`, which a job then writes.
        line: The ends of the line at which a job counts crossings, as x1, y1, x2, y2.
        rows: The rows of the summary. The job supplies and keeps them.
    """

    model: keras.Model
    formats: Sequence[str] = ("saved_model",)
    threshold: float | None = None
    takes_images: bool = True
    takes_prompts: bool = False
    is_stateful: bool = False
    summary: str | None = None
    has_scored_exports: bool = False
    counts_objects: bool = False
    line: Sequence[float] | None = None
    rows: Spool

    @functools.cached_property
    def decoding(self) -> Decoding:
        """How its image files are to be read. By default as in the model's training."""
        return decoding_of(self.model)

    def predict_stream(
        self, inputs: Iterable[Input], *, is_clip: bool = False
    ) -> Iterator[tuple[Input, Arrays]]:
        """Yields each input with its prediction, lazily and in order.

        Args:
            is_clip: Whether the images are the frames of one video.
        """
        raise NotImplementedError

    def result(self, item: Input, prediction: Arrays) -> Result:
        """Wraps a prediction as `zoo.load(...).predict` returns it."""
        return Result(prediction, item, getattr(self.model, "class_names", ()))

    def at_threshold(self, threshold: Threshold) -> Self:
        """Returns a predictor that applies that threshold. With None, it applies the model's."""
        if threshold is not None:
            raise UserError(NO_THRESHOLD)
        return self

    def with_options(self, threshold: Threshold = None, **unknown: Any) -> Self:
        """Returns a predictor that applies the further arguments of one call of `predict`."""
        refuse_options(unknown, [] if self.threshold is None else ["threshold"])
        return self if threshold is None else self.at_threshold(checked_threshold(threshold))

    def finish(self, output_dir: Path) -> None:
        """Saves the `summary` of all the images from their `rows`, if this task has one."""

    def signatures(self) -> dict[str, Signature]:
        """Returns the functions to export by name, with "serving_default" among them."""
        raise NotImplementedError

    def metadata(self) -> dict[str, Any]:
        """Returns what an export's `model.json` says about this model."""
        raise NotImplementedError

    def example_calls(self, images: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        """Makes arguments for "serving_default" from uint8 RGB images, each `[H, W, 3]`."""
        return [[image[None]] for image in images]

    def expected_outputs(self, image: np.ndarray, call: Sequence[np.ndarray]) -> Arrays:
        """Returns what `predict` gives, in the form of the outputs of "serving_default".

        Args:
            call: One of `example_calls`, and `image` the `[H, W, 3]` that it was made from.
        """
        raise NotImplementedError

    def as_prediction(self, outputs: Arrays, sent: Sequence[int], size: Sequence[int]) -> Arrays:
        """Turns an export's outputs for one image into what the task's evaluator adds up.

        Args:
            sent: The (height, width) to which the image, of `size`, was stretched for the export.
        """
        raise NotImplementedError

    def agreement(self, expected: Arrays, exported: Arrays, slack: float) -> float | None:
        """Measures how closely an export's outputs match `expected_outputs`, from 0 to 1."""
        key = "panoptic" if "panoptic" in expected else "labels"
        return agreement.of_labels(expected[key], exported[key])


class ImagePredictor(Predictor):
    """A `Predictor` that treats each image alone, and can write its predictions to files.

    `predict` and the export both call `predict_batch`, so they cannot disagree.

    Attributes:
        suffixes: What follows an image's stem in the name of each file written for it. The
            overlay's comes last.
    """

    suffixes: tuple[str, ...]

    @property
    def video_files(self) -> Mapping[str, OpenVideoFile]:
        """The task's further files for a video, by what follows its stem in their names."""
        return {}

    def predict_batch(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        """Maps uint8 RGB `[B, H, W, 3]` to named outputs in the images' own pixels."""
        raise NotImplementedError

    def predict_images(self, images: Sequence[np.ndarray]) -> list[Arrays]:
        """Predicts uint8 `[H, W, 3]` images of one size. A subclass adds its work on the host."""
        return self._run(images)

    def predict_image(self, image: np.ndarray) -> Arrays:
        """Runs `predict_batch` on one uint8 `[H, W, 3]`, and drops the batch's axis."""
        return self._run([image])[0]

    def predict_stream(
        self, inputs: Iterable[Input], *, is_clip: bool = False
    ) -> Iterator[tuple[Input, Arrays]]:
        """Batches the images of one size that follow each other, unless they are live."""
        runs = itertools.groupby(inputs, lambda item: (item.image.shape[:2], item.is_live))
        for (size, is_live), same_size in runs:
            count = 1 if is_live else self.batch_size_for(size)
            while batch := list(itertools.islice(same_size, count)):
                predictions = self.predict_images([item.image for item in batch])
                yield from zip(batch, predictions, strict=True)

    def batch_size_for(self, size: Sequence[int]) -> int:
        """Returns how many images of that (height, width) share a batch."""
        scale = getattr(self.model, "to_training_scale", None)
        pixels = max(math.prod(size), math.prod(getattr(scale, "image_size", None) or ()))
        room = _GPU_PIXELS if tf.config.get_visible_devices("GPU") else _CPU_PIXELS
        return min(max(room // pixels, 1), _MAX_BATCH_SIZE)

    def signatures(self) -> dict[str, Signature]:
        return {"serving_default": Signature(self.predict_batch, [IMAGES])}

    def expected_outputs(self, image: np.ndarray, call: Sequence[np.ndarray]) -> Arrays:
        return {name: array[None] for name, array in self.predict_image(image).items()}

    def write(self, name: str, paths: list[Path], image: np.ndarray, prediction: Arrays) -> None:
        """Saves the prediction for the file `name`: a path for each of `suffixes`, and `rows`.

        The prediction for a frame of the video `name` has the frame's number as "frame". A frame
        gets no path for `OVERLAY`, because its overlay goes into a video.
        """
        raise NotImplementedError

    def save_overlay(self, paths: Sequence[Path], image: np.ndarray, prediction: Arrays) -> None:
        """Draws the prediction for `write`, if the overlay is among the `paths`."""
        if len(paths) == len(self.suffixes):
            files.write_jpeg(paths[-1], self.result(Input(image), prediction).plot())

    def _run(self, images: Sequence[np.ndarray]) -> list[Arrays]:
        outputs = self._traced(np.stack(images))
        arrays = {name: keras.ops.convert_to_numpy(tensor) for name, tensor in outputs.items()}
        return [{name: array[row] for name, array in arrays.items()} for row in range(len(images))]

    @functools.cached_property
    def _traced(self) -> Callable[..., Any]:
        return traced(self.predict_batch, [IMAGES])
