"""Uses a trained model from Python: `runs.load("runs/mine").predict("photo.jpg")`."""

import dataclasses
import functools
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

from PIL import Image

from zoo import config as configs
from zoo import files, remote, serving, tasks
from zoo.config import flags
from zoo.config.folders import short_name
from zoo.config.resolving import for_scoring
from zoo.config.sections.runtime import DevicesConfig
from zoo.config.tasks.base import BEST_F1, checked_threshold
from zoo.config.tasks.gan import GanPrediction
from zoo.config.validation import validate
from zoo.data.readers.images.decoding import Decoding
from zoo.errors import UserError
from zoo.runs.commands.evaluate import evaluate
from zoo.runs.commands.export import write_export
from zoo.runs.commands.predict import at_threshold, write_predictions
from zoo.runs.loading import load_model
from zoo.runs.locating import config_of_run, for_mode
from zoo.runs.provenance import is_as_trained
from zoo.serving.export.exporter import FORMATS
from zoo.serving.inputs import AnyImage, FolderResults, as_input, as_path, images_in
from zoo.serving.results.base import Input, Result
from zoo.serving.video import video_files

__all__ = ["TrainedModel", "load"]

AnyPath = str | os.PathLike[str]
Settings = Mapping[str, Any] | None


class TrainedModel:
    """A model of any task, ready to predict, to be scored and to be exported.

    Attributes:
        model: The Keras model.
        config: The run's settings. The run itself is in `config.output.model_dir`.
        class_names: A result's "classes" and "labels" are positions in this list.
    """

    def __init__(self, config: configs.RecipeConfig) -> None:
        self.config = config
        if config.devices != DevicesConfig():
            raise UserError(
                "In Python, TensorFlow and Keras set devices and precision. Leave those out."
            )
        self.model = load_model(config)
        self.class_names = list(self.model.class_names)
        self._task = tasks.of(config)
        self._predictor = self._task.predictor(config, self.model)
        self._predictor.decoding = Decoding.of(config.data)
        self._at(None)  # A threshold that does not suit the model is refused now.

    @property
    def task(self) -> str:
        """As in `zoo <task>`."""
        return self._task.name

    @property
    def takes_images(self) -> bool:
        """False for a GAN that samples from noise."""
        return self._task.takes_images(self._predictor)

    @property
    def threshold(self) -> float | None:
        """The score that `predict` asks of a class without its own. None if it has no use."""
        return getattr(self._at(None), "threshold", None)

    @property
    def class_thresholds(self) -> dict[str, float]:
        """By name, those of the classes that have their own."""
        is_stored = self.config.threshold == BEST_F1 and self.model.thresholds
        own = (
            zip(self.class_names, self.model.thresholds.per_class, strict=False)
            if is_stored
            else ()
        )
        return {name: each for name, each in own if each is not None}

    def predict(
        self, images: AnyImage | Iterable[AnyImage], threshold: float | str | None = None
    ) -> Any:
        """A `Result` for an image, and a list of them for a list.

        A folder gives a sequence and a video an iterator, both lazy. In a video, a detector's
        objects have "ids". A model that tracks takes any several images for one clip.

        Args:
            images: Paths, PIL images, or uint8 arrays `[H, W]` or `[H, W, 3 or 4]` in RGB order.
            threshold: Replaces the model's own, for all classes.
        """
        if not self.takes_images:
            raise UserError("This model samples from noise, and takes no images. Call `sample`.")
        predictor, path = self._at(threshold), as_path(images)

        def results(inputs: Iterable[Input], is_clip: bool = False) -> Iterator[Result]:
            return (predictor.result(*each) for each in predictor.answers(inputs, is_clip=is_clip))

        def of_images(several: Any) -> Iterator[Result]:
            is_stream = not isinstance(several, Sized)  # A camera's frames must not pile up.
            found = results(as_input(each, predictor.decoding) for each in several)
            return (each.without_pixels(even_if_lost=is_stream) for each in found)

        if path and path.is_dir():
            paths = images_in(path)
            return of_images(paths) if predictor.has_memory else FolderResults(paths, of_images)
        if path and video_files.is_video(path):
            video_files.frame_count(path)  # A damaged file is refused now, and not at a frame.
            return results(video_files.read_inputs(path), is_clip=True)
        is_several = isinstance(images, Iterable) and not isinstance(images, Image.Image | bytes)
        if is_several and not path and getattr(images, "ndim", 4) >= 4:
            return list(of_images(images))
        return next(results([as_input(images, predictor.decoding)]))  # type: ignore[arg-type]

    def sample(self, count: int = 1, seed: int = 0, classes: Sequence[str] = ()) -> list[Result]:
        """Of a GAN that samples from noise. A conditional one makes the `classes` in turn."""
        if self.takes_images:
            raise UserError("This model answers images, and does not sample. Call `predict`.")
        names = [classes] if isinstance(classes, str) else classes
        wanted = validate(GanPrediction, {"count": count, "seed": seed, "classes": names})
        predictor = serving.SamplingPredictor(self.model, wanted.count, wanted.seed, wanted.classes)
        return list(predictor.samples())

    def save_predictions(
        self,
        source: AnyPath | None,
        output_dir: AnyPath | None = None,
        *,
        threshold: float | str | None = None,
        label_format: str | None = None,
    ) -> Path:
        """Does what `zoo predict` does with an image, a video or a folder. Returns the folder."""
        keywords = {"input": source, "output_dir": output_dir, "label_format": label_format}
        config = for_mode(self.config, flags.of_keywords({"mode": "predict", **keywords}, None))
        config = config.model_copy(update={"threshold": self._chosen(threshold)})
        return write_predictions(self._at(threshold), self.model, config)

    def evaluate(
        self,
        data_dir: AnyPath | None = None,
        *,
        output_dir: AnyPath | None = None,
        settings: Settings = None,
    ) -> dict[str, Any]:
        """Does what `zoo eval` does with the model's file. Returns what `metrics.json` holds.

        Args:
            data_dir: By default the run's own data.
        """
        run = self.config.output.model_dir
        is_run = (run / "config.yaml").is_file()
        arguments = flags.of_keywords({"data_dir": data_dir, "output_dir": output_dir}, settings)
        config = for_mode(self.config, for_scoring(short_name(str(run)), arguments, is_run=is_run))
        scores = evaluate(config, functools.partial(self._task.evaluator, config))
        if is_run and is_as_trained(scores["provenance"]["changed"]):
            self._task.calibrate(self.model, scores)
        return json.loads(files.as_json(scores))

    def export(
        self,
        format: str = "saved_model",
        *,
        output_dir: AnyPath | None = None,
        input: AnyPath | None = None,
        settings: Settings = None,
    ) -> Path:
        """Does what `zoo export` does. Returns the ONNX or LiteRT file, or the SavedModel's folder.

        Args:
            input: Images to compare the export on, and to calibrate int8 on.
        """
        keywords = {"export_format": format, "output_dir": output_dir, "input": input}
        config = for_mode(self.config, flags.of_keywords({"mode": "export", **keywords}, settings))
        model = load_model(config) if settings else self.model  # Settings may change a model.
        folder = write_export(self._task.predictor(config, model), config)
        return folder if format == "saved_model" else folder / FORMATS[format].MARKER

    def _at(self, threshold: float | str | None) -> Any:
        return at_threshold(self._predictor, self._chosen(threshold), self.config)

    def _chosen(self, threshold: float | str | None) -> float | str | None:
        return self.config.threshold if threshold is None else checked_threshold(threshold)

    def __repr__(self) -> str:
        classes = f", {len(self.class_names)} classes" if self.class_names else ""
        threshold = "" if self.threshold is None else f", threshold {self.threshold:g}"
        threshold += f", or their own for {len(own)}" if (own := self.class_thresholds) else ""
        return f"<TrainedModel {type(self.model).__name__} for {self.task}{classes}{threshold}>"


def load(
    model_dir: AnyPath,
    checkpoint: str | None = None,
    settings: Settings = None,
    *,
    trust_code: bool | None = None,
) -> TrainedModel:
    """Opens a run of any recipe, to answer as `--mode=predict` does.

    >>> flags = ["--epochs=1", "--steps_per_epoch=1", "--model_dir=mine", "--mode=train"]
    >>> _ = classification_imagenet.train(classification_imagenet.command_line.parse(flags))
    >>> runs.load("mine").predict(photos[0])["probabilities"].shape
    (4,)

    Args:
        checkpoint: As `--checkpoint`. By default the best model.
        settings: As `--set`: `{"inference.score_threshold": 0.5}`.
        trust_code: Whether to import the run's `model.imports`. By default it does, and warns.
    """
    arguments = flags.of_keywords({"mode": "predict", "checkpoint": checkpoint}, settings)
    arguments = dataclasses.replace(arguments, trust_code=trust_code)
    return TrainedModel(config_of_run(remote.pull(model_dir), arguments))
