"""What a task supplies in order to predict and be exported."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import keras
import numpy as np
import tensorflow as tf

from zoo import files
from zoo.data.readers.images.decoding import PLAIN, Decoding
from zoo.data.spool import Spool
from zoo.errors import UserError
from zoo.ops.backend import ON_TENSORFLOW
from zoo.serving.predictors import agreement
from zoo.serving.results.base import NO_THRESHOLD, Input, Result

Arrays = dict[str, np.ndarray]
Answered = tuple[Input, Arrays]

ALL_FORMATS = ("saved_model", "onnx", "litert")
IMAGES = tf.TensorSpec([None, None, None, 3], tf.uint8, name="images")
IMAGES_IN_WORDS = "uint8 RGB [batch, height, width, 3], upright"
OVERLAY = "_overlay.jpg"
VIDEO_OVERLAY = "_overlay.mp4"

# In one batch. Past this, a CPU gains nothing and only takes more memory.
_CPU_PIXELS, _GPU_PIXELS = 300_000, 4_000_000
_LARGEST_BATCH = 32


def traced(function: Callable[..., Any], signature: Sequence[Any] | None) -> Callable[..., Any]:
    """As one graph on TensorFlow. Other back ends run it op by op."""
    return tf.function(function, signature, autograph=False) if ON_TENSORFLOW else function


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

    def predicted(self, image: np.ndarray, call: Sequence[np.ndarray]) -> Arrays:
        """What `predict` answers, as the outputs of "serving_default" that `agreement` reads.

        Args:
            call: One of `example_calls`, and `image` what it was made from.
        """
        outputs = self.signatures()["serving_default"].function(*map(tf.constant, call))
        return {name: np.asarray(each) for name, each in outputs.items()}

    def agreement(self, expected: Arrays, found: Arrays, slack: float) -> float | None:
        """Between two answers of "serving_default", from 0 to 1. See `serving.agreement`."""
        key = "panoptic" if "panoptic" in expected else "labels"
        return agreement.of_labels(expected[key], found[key])

    def signatures(self) -> dict[str, Signature]:
        """By name, "serving_default" among them."""

    def facts(self) -> dict[str, Any]:
        """What the exported model's `model.json` says of it."""


class Answering(Exportable, Protocol):
    """Answers images on the host.

    Attributes:
        threshold: The score that an answer must pass, for a model whose answers have one.
        has_memory: Whether an answer depends on the images before it.
        decoding: How its image files are to be read.
    """

    threshold: float | None = None
    has_memory: bool = False
    decoding: Decoding = PLAIN

    def answers(self, inputs: Iterable[Input], *, is_clip: bool = False) -> Iterator[Answered]:
        """Lazily and in order. `is_clip` says that the images are the frames of one video."""

    def result(self, given: Input, answer: Arrays) -> Result:
        """What `zoo.load(...).predict` makes of an answer."""
        return Result(answer, given, getattr(self.model, "class_names", ()))

    def at_threshold(self, threshold: float) -> Self:
        """A copy that answers with another `threshold`."""
        raise UserError(NO_THRESHOLD)


class Predictor(Answering, Protocol):
    """`predict` and the exported model both call `answer`, so they cannot disagree.

    Attributes:
        suffixes: What follows an image's stem in the name of each file written for it; the
            overlay's comes last.
        summary: The name of any file that `finish` writes.
        skips_frame_overlays: Whether `write` can do without the overlay's path, as for the frames
            of a video, whose overlays are a video too.
        is_resumable: Whether all that `finish` needs is in `rows`, which a stopped job keeps.
    """

    suffixes: tuple[str, ...]
    summary: str | None = None
    skips_frame_overlays: bool = False
    is_resumable: bool = False

    @functools.cached_property
    def rows(self) -> Spool:
        """For `write` to append to, and `finish` to read."""
        return Spool()

    def answer(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        """From uint8 RGB `[B, H, W, 3]` to named outputs in the images' own pixels."""

    def answer_one(self, image: np.ndarray) -> Arrays:
        """`answer` for one uint8 `[H, W, 3]`, on the host and without the batch's axis."""
        return self._answer_batch([image])[0]

    def answers(self, inputs: Iterable[Input], *, is_clip: bool = False) -> Iterator[Answered]:
        """Images of one size in a row share a batch."""
        for shape, alike in itertools.groupby(inputs, lambda each: each.image.shape):
            while batch := list(itertools.islice(alike, self.batch_size_for(shape[:2]))):
                images = [each.image for each in batch]
                found = self._answer_batch(images) if len(batch) > 1 else [None]
                for given, ready in zip(batch, found, strict=True):
                    answer = functools.partial(self._answer_unless_ready, given.image, ready)
                    yield given, self.answer_whole(answer, given.image)

    def batch_size_for(self, size: Sequence[int]) -> int:
        """For images of that (height, width)."""
        scale = getattr(self.model, "to_training_scale", None)
        pixels = max(math.prod(size), math.prod(getattr(scale, "image_size", None) or ()))
        room = _GPU_PIXELS if tf.config.get_visible_devices("GPU") else _CPU_PIXELS
        return min(max(room // pixels, 1), _LARGEST_BATCH)

    def _answer_unless_ready(
        self, whole: np.ndarray, ready: Arrays | None, image: np.ndarray
    ) -> Arrays:
        """`answer_whole` may ask about the whole image, which its batch has answered, or a part."""
        return ready if ready and image is whole else self.answer_one(image)

    def _answer_batch(self, images: Sequence[np.ndarray]) -> list[Arrays]:
        found = {
            k: keras.ops.convert_to_numpy(v) for k, v in self._traced(np.stack(images)).items()
        }
        return [{name: each[row] for name, each in found.items()} for row in range(len(images))]

    @functools.cached_property
    def _traced(self) -> Callable[..., Any]:
        return traced(self.answer, [IMAGES])

    def predicted(self, image: np.ndarray, call: Sequence[np.ndarray]) -> Arrays:
        answer = {name: each[None] for name, each in self.answer_one(image).items()}
        serves_answer = self.signatures()["serving_default"].function == self.answer
        return answer if serves_answer else super().predicted(image, call) | answer

    def is_own_summary(self, path: Path) -> bool:
        """Whether an earlier prediction wrote this file: ours come with overlays."""
        return any(any(path.parent.rglob(f"*{e}")) for e in (self.suffixes[-1], VIDEO_OVERLAY))

    def answer_whole(self, answer: Callable[[np.ndarray], Arrays], image: np.ndarray) -> Arrays:
        """For one `[H, W, 3]`, given the traced `answer` on the host. This is where to tile."""
        return answer(image)

    def write(
        self, name: str, paths: list[Path], image: np.ndarray, answer: dict[str, np.ndarray]
    ) -> None:
        """Saves the answer for the file `name`, to one path for each of `suffixes`.

        The answer to a frame of the video `name` has its number as "frame".
        """

    def save_overlay(self, paths: Sequence[Path], image: np.ndarray, answer: Arrays) -> None:
        """For `write`: draws the answer, if the overlay is among the `paths`."""
        if len(paths) == len(self.suffixes):
            files.write_jpeg(paths[-1], self.result(Input(image), answer).plot())

    def finish(self, output_dir: Path) -> None:
        """Saves what belongs to all the images together."""
