"""What `zoo.load` and `zoo.train` return."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

from zoo import files, serving
from zoo.config import InferenceConfig, flags
from zoo.config.command_line import check_paths
from zoo.config.streams import Stream
from zoo.config.tasks.base import BEST_F1, Threshold
from zoo.config.tasks.gan import GanPrediction
from zoo.config.validation import validate
from zoo.data.readers.images.decoding import Decoding
from zoo.errors import UserError
from zoo.runs.commands.evaluate import evaluate
from zoo.runs.commands.export import write_export
from zoo.runs.commands.predict import create_predictor, write_predictions
from zoo.runs.locating import with_arguments
from zoo.runs.provenance import is_as_trained
from zoo.runs.source import load_model
from zoo.serving.export.exporter import FORMATS
from zoo.serving.inputs import AnyImage, FolderResults, as_input, as_path, images_in, is_one_image
from zoo.serving.results.base import Input, Result
from zoo.serving.video import video_files
from zoo.serving.video.live import LiveReader
from zoo.tasks import Task

AnyPath = str | os.PathLike[str]
Settings = Mapping[str, Any] | None


class TrainedModel:
    """A model of any task, ready to predict, to be scored and to be exported.

    Attributes:
        model: The Keras model.
        config: Its settings. A run has those of its training too, and is in `config.run_dir`.
        class_names: A result's "classes" and "labels" are positions in this list.
        keypoint_names: The names of a result's "keypoints", if the model finds any.
    """

    def __init__(self, task: Task, config: InferenceConfig) -> None:
        self._task, self.config = task, config
        self.model = load_model(task, config)
        self.class_names = list(getattr(self.model, "class_names", ()))
        self.keypoint_names = list(getattr(self.model, "keypoint_names", ()))
        self._predictor = create_predictor(task, config, self.model)

    @property
    def task(self) -> str:
        """The task's name, as in `zoo <task>`."""
        return self._task.name

    @property
    def takes_images(self) -> bool:
        """False for a GAN that samples from noise."""
        return self._predictor.takes_images

    @property
    def takes_prompts(self) -> bool:
        """True for SAM, whose `predict` needs boxes or points."""
        return self._predictor.takes_prompts

    @property
    def decoding(self) -> Decoding:
        """The bands and the range of values that `predict` reads from an image file."""
        return self._predictor.decoding

    @property
    def threshold(self) -> float | None:
        """The threshold of the classes that have none of their own. None if the model has none."""
        return self._current().threshold

    @property
    def class_thresholds(self) -> dict[str, float]:
        """The thresholds of the classes that have their own, by name."""
        stored = getattr(self.model, "thresholds", None)
        if not stored or self.config.threshold not in (None, BEST_F1):
            return {}
        pairs = zip(self.class_names, stored.per_class, strict=False)
        return {name: threshold for name, threshold in pairs if threshold is not None}

    def predict(
        self, images: AnyImage | Iterable[AnyImage] | int, *args: Any, **options: Any
    ) -> Any:
        """Returns a `Result` for an image, and a list of them for a list.

        A folder gives a sequence and a video an iterator, both lazy. So does a camera's number or
        an rtsp:// address, whose frames are dropped when you fall behind. In a video or a stream, a
        detector's objects have "ids". A model that tracks takes any several images for one clip.

        Args:
            images: Paths, PIL images, or uint8 arrays `[H, W]` or `[H, W, 3 or 4]` in RGB order.
                An image file's bytes, or a file object, are read as that file would be. A model
                with `data.bands` or `data.value_range` applies them to any other array.
            options: A `threshold`, which replaces the model's own for all classes. SAM takes
                `boxes`, `points`, `point_labels` and `multimask` instead.
        """
        if not self.takes_images:
            raise UserError("This model samples from noise, and takes no images. Call `sample`.")
        predictor = self._current().with_options(*args, **options)

        def results(inputs: Iterable[Input], is_clip: bool = False) -> Iterator[Result]:
            pairs = predictor.predict_stream(inputs, is_clip=is_clip)
            return (predictor.result(*pair) for pair in pairs)

        def of_images(several: Any) -> Iterator[Result]:
            is_stream = not isinstance(
                several, Sized
            )  # A camera's frames must not wait or pile up.
            inputs = (as_input(e, predictor.decoding)._replace(is_live=is_stream) for e in several)
            return (result.without_pixels(even_if_lost=is_stream) for result in results(inputs))

        if stream := Stream.of(images):
            return results(LiveReader(stream), is_clip=True)
        if (path := as_path(images)) and path.is_dir():
            paths = images_in(path)
            return of_images(paths) if predictor.is_stateful else FolderResults(paths, of_images)
        if path and video_files.is_video(path):
            video_files.frame_count(path)  # A damaged file is refused now, and not at a frame.
            return results(video_files.read_inputs(path), is_clip=True)
        if not is_one_image(images):
            return list(of_images(images))
        return next(results([as_input(images, predictor.decoding)]))  # type: ignore[arg-type]

    def sample(self, count: int = 1, seed: int = 0, classes: Sequence[str] = ()) -> list[Result]:
        """Makes images from noise with a GAN. A conditional one makes the `classes` in turn."""
        if self.takes_images:
            raise UserError("This model takes images, and does not sample. Call `predict`.")
        names = [classes] if isinstance(classes, str) else classes
        wanted = validate(GanPrediction, {"count": count, "seed": seed, "classes": names})
        predictor = serving.SamplingPredictor(self.model, wanted.count, wanted.seed, wanted.classes)
        return list(predictor.samples())

    def save_predictions(
        self,
        source: AnyPath | int | None,
        output_dir: AnyPath | None = None,
        *,
        threshold: Threshold = None,
        label_format: str | None = None,
    ) -> Path:
        """Does what `zoo predict` does with its `--input`. Returns the folder."""
        config = self._command(
            "predict",
            input=source,
            output_dir=output_dir,
            threshold=threshold,
            label_format=label_format,
        )
        return write_predictions(self._task, self._current().with_options(threshold), config)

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
        config = self._command("eval", settings, data_dir=data_dir, output_dir=output_dir)
        scores = evaluate(self._task, config, self._task.evaluator)
        is_own = config.run_dir and is_as_trained(scores["provenance"]["changed"])
        if is_own and not getattr(self.model, "thresholds", None):  # Its file has got them too.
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
        config = self._command(
            "export", settings, export_format=format, output_dir=output_dir, input=input
        )
        model = load_model(self._task, config) if settings else self.model  # They may change it.
        folder = write_export(self._task, create_predictor(self._task, config, model), config)
        return folder if format == "saved_model" else folder / FORMATS[format].MARKER

    def _command(self, mode: str, settings: Settings = None, **keywords: Any) -> InferenceConfig:
        self._task.check_mode(mode)
        config = with_arguments(
            self.config, flags.of_keywords({"mode": mode, **keywords}, settings)
        )
        check_paths(config)
        return config

    def _current(self) -> serving.Predictor:
        """Returns the predictor at the model's thresholds, which `evaluate` may have added."""
        return self._predictor.at_threshold(self.config.threshold)

    def __repr__(self) -> str:
        classes = f", {len(self.class_names)} classes" if self.class_names else ""
        threshold = "" if self.threshold is None else f", threshold {self.threshold:g}"
        threshold += f", or their own for {len(own)}" if (own := self.class_thresholds) else ""
        return f"<TrainedModel {type(self.model).__name__} for {self.task}{classes}{threshold}>"
