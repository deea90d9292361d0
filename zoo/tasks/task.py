"""What shared code asks of a task, and the registry of tasks."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import keras
import numpy as np

from zoo import models, serving
from zoo.config import RecipeConfig
from zoo.config.flags import label
from zoo.data import Dataset, Record
from zoo.data.readers.images.decoder import Picture
from zoo.data.sources.base import DataSource, Request, source_of
from zoo.data.writers.formats import MakeWriter
from zoo.engine import keras_hooks
from zoo.errors import UserError
from zoo.evaluation import Evaluator
from zoo.models import registry
from zoo.registry import Registry
from zoo.reporting.drawing.samples import Sample, subsampled

_log = logging.getLogger(__name__)

TaskClass = TypeVar("TaskClass", bound="type[Task]")


class Task:
    """Names a task's parts. A subclass needs `config`, `model`, `evaluator` and `predictor`.

    Attributes:
        config: The class of its settings, whose `recipe` is the task's name.
        model: The base class of its models.
        source: How it reads a folder. By default as the task whose `data` settings it shares.
        unit: What the data check counts of each class.
        script: The module of its recipe, whose `command_line` and `train` `zoo.train` uses.
        finds_thresholds: Whether its evaluation does, for `calibrate` to store.
    """

    config: ClassVar[type[RecipeConfig]] = RecipeConfig
    model: ClassVar[type] = models.Model
    source: ClassVar[DataSource | None] = None
    unit: ClassVar[str] = "labels"
    script: ClassVar[str | None] = None
    finds_thresholds: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """As in `zoo <name>`, and in a run's `config.yaml`."""
        return self.config.recipe

    def open_dataset(
        self, config: Any, *, train: bool = True, val: bool = True, model: Any = None
    ) -> Dataset:
        """The data, with the labels that the configured model needs, or the trained `model`."""
        ids = getattr(model, "category_ids", ())
        categories = dict(zip(model.class_names, ids, strict=False)) if model is not None else {}
        needs = {"categories": categories, **self.data_needs(config, model)}
        if model is not None and config.evaluation.class_map is not None:
            needs["categories"] = {}  # The data keeps its own classes, to be matched by name.
        source = self.source or source_of(config.data)
        return source.open(config.data, Request(train, val, **needs))

    def data_needs(self, config: Any, model: Any) -> dict[str, Any]:
        """Arguments of `data.open_dataset`. `model` is a trained one to score, or None."""
        return {}

    def check_model(self, model: Any, config: Any) -> None:
        """Refuses what cannot be trained, and warns of settings that this model will not use."""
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

    def settings_of(self, model_config: Mapping[str, Any]) -> dict[str, Any]:
        """The dotted settings with which a model answers as its `get_config()` says."""
        size = model_config.get("image_size")
        settings = {} if size is None else {"data.image_size": size}
        for group in model_config.get("inference", {}).values():
            settings |= {f"inference.{key}": each for key, each in group.items()}
        return settings

    def configure(self, model: Any, config: Any) -> None:
        """Gives the model the run's `inference` settings, so that its file answers as the run."""

    def relabel(self, model: Any, dataset: Dataset, labels: Sequence[int]) -> Any:
        """The model as it answers in the data's classes, whose `labels` its own have, or -1."""
        if list(labels) == list(range(dataset.num_classes)):
            model.class_names = list(dataset.class_names)
        return model

    def prepare_scoring(self, model: Any, dataset: Dataset) -> None:
        """Refuses validation data whose labels do not mean what the trained model's do."""
        if list(dataset.class_names) != list(model.class_names):
            raise UserError(
                f"The model has the classes {list(model.class_names)}, and the data has "
                f"{list(dataset.class_names)}. If their ids agree, give the model's as "
                "--class_names."
            )
        if dataset.category_ids is not None:
            model.category_ids = list(dataset.category_ids)

    def evaluator(self, config: Any, model: Any) -> Evaluator:
        """It names the main score, and that score's direction."""
        raise TypeError(f"{type(config).__name__} needs a task with an evaluator of its own.")

    def predictor(self, config: Any, model: Any) -> Any:
        """What `predict` and `export` run."""
        raise TypeError(f"{type(config).__name__} needs a make_predictor of its own.")

    def takes_images(self, predictor: Any) -> bool:
        """False for a model that samples from noise."""
        return True

    def calibrate(self, model: Any, scores: Mapping[str, Any] | None) -> None:
        """Gives the model the thresholds in its latest `scores`, or takes them away."""

    def label_writer(self, model: Any, format: str) -> MakeWriter:
        """For `--label_format`: a function of the data set's folder."""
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
        """Of the file or folder `source`, if it takes images. Returns how many there were."""
        return serving.predict_files(predictor, source, output_dir, labels, settings)

    def input_of(self, record: Record, config: Any) -> Picture:
        """The image of a record that the predictor would be given."""
        return record.image

    def draw_sample(self, sample: Sample, dataset: Dataset) -> list[np.ndarray]:
        """Uint8 `[H, W, 3]` pictures of one augmented training sample and its labels."""
        return subsampled(sample)

    def check_samples(
        self, samples: Iterator[Sample], model: Any, count: int
    ) -> tuple[dict[str, Any], list[str]]:
        """Figures and warnings for the data report, from up to `count` augmented samples."""
        return {}, []

    def draw_progress(self, model: Any, records: Iterable[Record]) -> list[np.ndarray]:
        """What the `Samples` callback shows after each epoch: uint8 images, in rows of eight."""
        raise UserError(f"The Samples callback has nothing to show of a {type(model).__name__}.")


_tasks: Registry[Task] = Registry("task")


def register(task_class: TaskClass) -> TaskClass:
    """Makes a task known to `Run`, to the modes and to `runs.load`.

    >>> class LeafConfig(ClassificationConfig):
    ...     recipe: ClassVar[str] = "leaves"
    >>> @tasks.register
    ... class LeafTask(type(tasks.find("classification"))):
    ...     config = LeafConfig
    >>> tasks.find("leaves").model.__name__
    'Classifier'
    """
    _tasks.add(task_class.config.recipe, task_class(), task_class.__module__)
    return task_class


def find(name: str) -> Task:
    """The task of that name.

    >>> tasks.find("detection").config.__name__
    'DetectionConfig'
    """
    return _tasks.find(name)


def of(config: RecipeConfig) -> Task:
    """The task that these settings are for, or whose settings they extend."""
    return _tasks.nearest(type(config), lambda each: each.config) or Task()


def of_model(model_class: type) -> Task | None:
    """The task whose models are of that class."""
    return _tasks.nearest(model_class, lambda each: each.model)


def list_tasks() -> list[str]:
    """The names of the registered tasks."""
    return sorted(_tasks)


def model_class(config: RecipeConfig) -> Any:
    return registry.find(config.model.name)


def warn_of_unused(settings: Mapping[str, object], reason: str) -> None:
    """Of those `settings` that have a value."""
    if given := [label(key) for key, value in settings.items() if value is not None]:
        _log.warning("Not used: %s. %s", ", ".join(given), reason)
