"""Samples or translates images, and exports a generator without its discriminator."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from zoo import console
from zoo.errors import UserError, suggestion
from zoo.models import Sampler, Translator
from zoo.outputs import output_folder
from zoo.reporting.drawing.grids import grid
from zoo.serving.predictors import agreement
from zoo.serving.predictors.base import (
    ALL_FORMATS,
    IMAGES_IN_WORDS,
    ImagePredictor,
    Predictor,
    Signature,
    decoding_of,
)
from zoo.serving.results.base import Arrays, Input, Result
from zoo.serving.results.gan import GeneratedResult

_BATCH_SIZE = 64
_PICTURES = "uint8 [batch, height, width, channels], RGB or grey"


class SamplingPredictor(Predictor):
    """The predictor of a `Sampler`, which makes images from noise.

    Args:
        classes: The names of those to sample in turn. By default all.
    """

    formats = ALL_FORMATS
    takes_images = False

    def __init__(
        self, model: Sampler, count: int = 64, seed: int = 0, classes: Sequence[str] = ()
    ) -> None:
        self.model = model.generator
        self._gan, self._count, self._seed = model, count, seed
        names = model.class_names
        for unknown in (name for name in classes if name not in names):
            advice = suggestion(unknown, names) if names else "Train with data.conditional=true."
            raise UserError(f"The model has no class {unknown!r}. {advice}")
        self._labels = [names.index(name) for name in classes or names]

    def samples(self) -> Iterator[Result]:
        """Yields results with "images", and for a conditional model one class in "classes"."""
        inputs = [self._gan.noise(self._count, self._seed)]
        inputs += [np.resize(np.array(self._labels, np.int32), self._count)] if self._labels else []
        for start in range(0, self._count, _BATCH_SIZE):
            images = self._gan.generate(*(each[start : start + _BATCH_SIZE] for each in inputs))
            for number, image in enumerate(keras.ops.convert_to_numpy(images), start):
                label = {"classes": inputs[1][number : number + 1]} if self._labels else {}
                yield GeneratedResult(
                    {"images": image, **label}, Input(image), self._gan.class_names
                )

    def write_samples(self, output_dir: Path) -> int:
        """Writes `sample_<seed>_<number>.png`, and the first of them in `grid_<seed>.png`."""
        shown: list[np.ndarray] = []
        samples = console.track(self.samples(), "Sampling", self._count)
        with output_folder(output_dir) as folder, folder.draft() as draft:
            for number, sample in enumerate(samples):
                shown += [sample["images"]] * (number < _BATCH_SIZE)
                label = f"_class{sample['classes'][0]}" if self._labels else ""
                name = f"sample_{self._seed}_{number:06d}{label}.png"
                _picture(sample["images"]).save(draft / name)
                folder.add(draft)
            columns = len(self._labels) if 4 <= len(self._labels) <= 16 else 8
            grid(shown, columns).save(draft / f"grid_{self._seed}.png")
            folder.add(draft)
        return self._count

    def example_calls(self, images: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        noise, labels = self._gan.noise(_BATCH_SIZE), np.array(self._labels, np.int32)
        inputs = [noise, np.resize(labels, _BATCH_SIZE)] if self._labels else [noise]
        return [[each[row : row + 1] for each in inputs] for row in range(_BATCH_SIZE)]

    def expected_outputs(self, image: np.ndarray, call: Sequence[np.ndarray]) -> Arrays:
        return {"images": self._gan.generate(*call).numpy()}

    def signatures(self) -> dict[str, Signature]:
        inputs = [tf.TensorSpec([None, self._gan.noise_size], tf.float32, "noise")]
        inputs += [tf.TensorSpec([None], tf.int32, "labels")] * bool(self._labels)
        return {"serving_default": Signature(lambda *x: {"images": self._gan.generate(*x)}, inputs)}

    def agreement(self, expected: Arrays, exported: Arrays, slack: float) -> float:
        return agreement.of_pictures(expected["images"], exported["images"], slack)

    def metadata(self) -> dict[str, Any]:
        return {
            "input": f"standard normal noise [batch, {self._gan.noise_size}]",
            "conventions": {
                "images": _PICTURES,
                **({"labels": "an input: positions in class_names"} if self._labels else {}),
            },
            "class_names": list(self._gan.class_names),
            "image_shape": list(self._gan.image_shape),
        }


class TranslationPredictor(ImagePredictor):
    """The predictor of a `Translator`. `reverse` is as in its `translate`."""

    suffixes: tuple[str, ...] = ("_translated.png",)
    formats = ALL_FORMATS

    def __init__(self, model: Translator, reverse: bool = False) -> None:
        self.model = model.generator_for(reverse)
        self._gan, self._reverse = model, reverse
        self.decoding = decoding_of(model)

    def predict_batch(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"images": self._gan.translate(images, self._reverse)}

    def batch_size_for(self, size: Sequence[int]) -> int:
        return min(map(super().batch_size_for, (size, self._gan.image_shape[:2])))

    def result(self, item: Input, prediction: Arrays) -> Result:
        return GeneratedResult(prediction, item)

    def write(self, name: str, paths: list[Path], image: np.ndarray, prediction: Arrays) -> None:
        _picture(prediction["images"]).save(paths[0])

    def agreement(self, expected: Arrays, exported: Arrays, slack: float) -> float:
        return agreement.of_pictures(expected["images"], exported["images"], slack)

    def metadata(self) -> dict[str, Any]:
        return {
            "input": IMAGES_IN_WORDS,
            "conventions": {"images": f"{_PICTURES}; in ONNX the output is output_images"},
            "image_shape": list(self._gan.image_shape),
        }


def _picture(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)
