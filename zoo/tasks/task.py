"""What shared code asks of a task, and the registry of tasks."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import keras
import numpy as np

from zoo import models, serving
from zoo.config import InferenceConfig, RecipeConfig
from zoo.config.dotted import Settings
from zoo.config.flags import label
from zoo.config.sections.data import Tiles
from zoo.config.streams import Stream
from zoo.config.tasks.base import PREDICTION_SETTINGS
from zoo.data import Dataset, Record
from zoo.data.readers.images.decoder import Picture
from zoo.data.sources.base import DataSource, Request, source_of
from zoo.data.writers.formats import MakeWriter
from zoo.engine import keras_hooks
from zoo.errors import UserError
from zoo.evaluation import Evaluator
from zoo.evaluation.auditors.base import Auditor
from zoo.evaluation.protocol import Scores
from zoo.models import registry
from zoo.models.adapters import Relabelled
from zoo.ops.image.tiles import Tiling
from zoo.registry import Registry
from zoo.reporting.drawing.samples import Sample, subsampled
from zoo.serving.jobs.streams import predict_live
from zoo.serving.labellers.base import Labeller

_log = logging.getLogger(__name__)

TaskClass = TypeVar("TaskClass", bound="type[Task]")
Config = TypeVar("Config", bound=InferenceConfig)
Model = TypeVar("Model", bound=keras.Model)


class Task(Generic[Config, Model]):
    """Names a task's parts. A subclass needs `config`, `model`, `evaluator` and `predictor`.

    Attributes:
        config: The class of a run's settings, whose `recipe` is the task's name. It is None for a
            task that does not train, which is named after its class.
        inference_config: The part of those settings that a model file needs.
        model: The base class of its models.
        source: How it reads a folder. By default as the task whose `data` settings it shares.
        unit: What the data check counts of each class.
        script: The module of its recipe, whose `command_line` and `train` `zoo.train` uses.
        finds_thresholds: Whether its evaluation finds thresholds, for `calibrate` to store.
    """

    config: ClassVar[type[RecipeConfig] | None] = None
    inference_config: ClassVar[type[InferenceConfig]] = InferenceConfig
    model: ClassVar[type] = models.Model
    source: ClassVar[DataSource | None] = None
    unit: ClassVar[str] = "labels"
    script: ClassVar[str | None] = None
    finds_thresholds: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """The task's name in `zoo <name>`, and in a run's `config.yaml`."""
        return self.config.recipe if self.config else type(self).__name__.lower()

    def trains(self, model_class: type) -> bool:
        """Tells whether a class is one of its models, and not of a task that builds on this one."""
        owner = of_model(model_class)
        return issubclass(model_class, self.model) and (
            not owner or issubclass(self.model, owner.model)
        )

    def open_dataset(
        self, config: Config, *, train: bool = True, val: bool = True, model: Model | None = None
    ) -> Dataset:
        """Opens the data with the labels that the trained `model` needs, or else the config's."""
        ids = getattr(model, "category_ids", ())
        categories = dict(zip(model.class_names, ids, strict=False)) if model is not None else {}
        needs = {"categories": categories, **self.data_needs(config, model)}
        if model is not None and config.evaluation.class_map is not None:
            needs["categories"] = {}  # The data keeps its own classes, to be matched by name.
        source = self.source or source_of(config.data)
        return source.open(config.data, Request(train, val, **needs))

    def data_needs(self, config: Config, model: Model | None) -> dict[str, Any]:
        """Returns arguments of `data.open_dataset`. `model` is a trained one to score, or None."""
        return {}

    def check_model(self, model: Model, config: Any) -> None:
        """Refuses what a run's `config` cannot train, and warns of settings that go unused."""
        if isinstance(getattr(model, "backbone", None), models.ViT):
            given = {
                f"model.{key}": getattr(config.model, key) for key in ("norm", "output_stride")
            }
            warn_of_unused(given, "This model takes DINOv2's transformer without its neck.")
        has_batch_norm = any(
            isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
            for layer in keras_hooks.sublayers(model, recursive=True)
        )
        if config.train.batch_size == 1 and has_batch_norm:
            raise UserError(
                "Batch norm cannot learn from a batch of one image. Raise --batch_size, or --set "
                "model.norm=group; to keep pretrained statistics, model.norm=frozen with "
                "model.kwargs.norm=group."
            )

    def check_mode(self, mode: str) -> None:
        """Refuses a command, such as "predict" or "export", that cannot run the task's models."""

    def settings_of(self, model_config: Mapping[str, Any]) -> Settings:
        """Returns the dotted settings that describe a model with that `get_config()`."""
        size = model_config.get("image_size")
        settings = {} if size is None else {"data.image_size": size}
        for group in model_config.get("inference", {}).values():
            settings |= {f"inference.{key}": value for key, value in group.items()}
        held = model_config.get("prediction_settings", {})  # A file must not set `model.imports`.
        return settings | {k: v for k, v in held.items() if k.startswith(PREDICTION_SETTINGS)}

    def configure(self, model: Model, config: Config) -> None:
        """Stores the `inference` settings in the model, so that its file predicts as the run."""

    def relabel(self, model: Model, dataset: Dataset, labels: Sequence[int]) -> Model | Relabelled:
        """Returns a model that predicts the data's classes.

        Args:
            labels: For each of the model's own classes, its id in the data, or -1.
        """
        if list(labels) == list(range(dataset.num_classes)):
            model.class_names = list(dataset.class_names)
        return model

    def prepare_scoring(self, model: Model, dataset: Dataset) -> None:
        """Refuses validation data whose labels do not mean what the trained model's do."""
        if list(dataset.class_names) != list(model.class_names):
            raise UserError(
                f"The model has the classes {list(model.class_names)}, and the data has "
                f"{list(dataset.class_names)}. If their ids agree, give the model's as "
                "--class_names."
            )
        if dataset.category_ids is not None:
            model.category_ids = list(dataset.category_ids)

    def evaluator(self, config: Config, model: Model) -> Evaluator:
        """Returns the evaluator, which also names the main score and its direction."""
        raise UserError(f"A {type(model).__name__} cannot be scored: its task has no evaluator.")

    def predictor(self, config: Config, model: Model) -> serving.Predictor:
        """Returns the predictor that `predict` and `export` run."""
        raise UserError(f"A {type(model).__name__} cannot predict: its task has no predictor.")

    def labeller(self, config: Config, model: Model) -> Labeller:
        """Returns what lets the model teach, and help `zoo suggest` and `zoo audit`."""
        raise UserError(
            f"A model of `zoo {self.name}` cannot do this. Use one of classification, "
            "segmentation or detection."
        )

    def auditor(self, dataset: Dataset) -> Auditor:
        """Returns what `zoo audit` compares its labeller's predictions and the labels with."""
        raise UserError(f"zoo audit cannot check the labels of {self.name}.")

    def calibrate(self, model: Model, scores: Scores | None) -> None:
        """Gives the model the thresholds in its latest `scores`, or with None takes them away."""

    def label_writer(self, model: Model, format: str) -> MakeWriter:
        """Returns a function that makes the writer of `--label_format` in a folder."""
        raise UserError(
            f"{format} labels are for objects and masks, and a {self.name} model finds neither. "
            "Leave --label_format out."
        )

    def write_predictions(
        self,
        predictor: Any,
        source: Any,
        output_dir: Path,
        labels: MakeWriter | None = None,
        settings: str | None = None,
    ) -> int:
        """Runs the job that suits the predictor on `source`, and returns the number of images.

        The arguments are those of `serving.predict_files`.
        """
        if not predictor.takes_images:
            return predictor.write_samples(output_dir)
        if isinstance(source, Stream):
            return predict_live(predictor, source, output_dir, labels)
        job = serving.predict_clips if predictor.is_stateful else serving.predict_files
        return job(predictor, source, output_dir, labels, settings)

    def input_of(self, record: Record, config: Config) -> Picture:
        """Returns the image of a record that the predictor would be given."""
        return record.image

    def draw_sample(self, sample: Sample, dataset: Dataset) -> list[np.ndarray]:
        """Draws one augmented training sample and its labels, as uint8 `[H, W, 3]` pictures."""
        return subsampled(sample)

    def check_samples(
        self, samples: Iterator[Sample], model: Model, count: int
    ) -> tuple[dict[str, Any], list[str]]:
        """Returns figures and warnings for the data report, from `count` augmented samples."""
        return {}, []

    def draw_progress(self, model: Model, records: Iterable[Record]) -> list[np.ndarray]:
        """Makes the uint8 images that the `Samples` callback shows, in rows of eight."""
        raise UserError(f"The Samples callback has nothing to show of a {type(model).__name__}.")


_tasks: Registry[Task] = Registry("task")


def register(task_class: TaskClass) -> TaskClass:
    """Makes a task known to `Run`, to the commands and to `zoo.load`.

    >>> class LeafConfig(ClassificationConfig):
    ...     recipe: ClassVar[str] = "leaves"
    >>> @tasks.register
    ... class LeafTask(type(tasks.find("classification"))):
    ...     config = LeafConfig
    >>> tasks.find("leaves").model.__name__
    'Classifier'
    """
    task = task_class()
    _tasks.add(task.name, task, task_class.__module__)
    return task_class


def find(name: str) -> Task:
    """Returns the task of that name.

    >>> tasks.find("detection").config.__name__
    'DetectionConfig'
    """
    return _tasks.find(name)


def of(config: RecipeConfig) -> Task:
    """Returns the task that a recipe's settings are for, or whose settings they extend."""
    return _tasks.nearest(type(config), lambda task: task.config or type(None)) or Task()


def of_model(model_class: type) -> Task | None:
    """Returns the task whose models are of that class."""
    return _tasks.nearest(model_class, lambda task: task.model)


def list_tasks() -> list[str]:
    """Returns the names of the registered tasks."""
    return sorted(_tasks)


def model_class(config: Any, model: keras.Model | None) -> Any:
    """Returns the class of the trained `model`, or else the one that a run's `config` names."""
    return registry.find(config.model.name) if model is None else type(model)


def tiling(section: object) -> Tiling | None:
    """Returns the tiles that a section of a config asks for, if it is one that can."""
    if isinstance(section, Tiles) and section.tile_size:
        return Tiling(section.tile_size, section.tile_overlap)
    return None


def warn_of_unused(settings: Mapping[str, object], reason: str) -> None:
    """Warns of those dotted `settings` that have a value."""
    if given := [label(key) for key, value in settings.items() if value is not None]:
        _log.warning("Not used: %s. %s", ", ".join(given), reason)
