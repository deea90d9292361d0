"""A trained model as the tools that make or judge labels use it."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import keras
import numpy as np

from zoo import files
from zoo.config import InferenceConfig
from zoo.config.command_line import check_paths
from zoo.config.flags import Arguments
from zoo.config.folders import short_name
from zoo.data import Dataset, Record
from zoo.data.check.hashes import image_hash
from zoo.data.objects import BACKGROUND_NAMES
from zoo.errors import UserError, first_few
from zoo.hub.catalogue import PRETRAINED
from zoo.hub.class_matching import ClassMap
from zoo.labelling.cache import cached_predictions
from zoo.runs.devices import on_one_device
from zoo.runs.directory import RunDirectory
from zoo.runs.locating import locate
from zoo.runs.scoring import match_to_data
from zoo.runs.source import load_model
from zoo.serving.jobs.job import model_fingerprint
from zoo.serving.labellers.base import Prediction
from zoo.serving.results.base import Arrays, Input
from zoo.tasks import Task


class LabellingModel:
    """A trained model, with its task's `Labeller`.

    Attributes:
        fingerprint: A hash of its weights, and of the settings that change a prediction.
    """

    def __init__(self, task: Task, config: InferenceConfig, model: keras.Model) -> None:
        self.task, self.config, self.model = task, config, model
        self.name = short_name(str(config.run_dir or config.checkpoint))
        self.labeller = task.labeller(config, model)
        settings = config.model_dump(mode="json", include={"inference", "prediction", "threshold"})
        self.fingerprint = files.cache_key(model_fingerprint(model), settings)

    @classmethod
    def open(cls, name: str, arguments: Arguments) -> Self:
        """Opens what `zoo.load` would."""
        arguments = dataclasses.replace(arguments, flags=arguments.flags | {"mode": "predict"})
        task, config = locate(name, arguments)
        return cls(task, config, load_model(task, config))

    @classmethod
    def for_command(cls, name: str, arguments: Arguments) -> Self:
        """Opens it for the mode that the arguments name, and sets up their devices."""
        task, config = locate(name, arguments)
        if not config.data.has_source:
            raise UserError("This needs --data_dir, a folder of labelled images.")
        check_paths(config)
        on_one_device(config.devices)
        return cls(task, config, load_model(task, config))

    def labels_in(self, dataset: Dataset, class_map: ClassMap, setting: str) -> list[int]:
        """Returns the data's class for each of the model's, or -1. It must know all the data's.

        Args:
            setting: The name of the setting that `class_map` comes from.
        """
        names = dataset.class_names
        labels = match_to_data(names, self.model, self.config, class_map, setting)
        if self.labeller.has_background and names[0].lower() in BACKGROUND_NAMES:
            labels = [max(label, 0) for label in labels]
        if unknown := [name for label, name in enumerate(names) if label not in labels]:
            raise UserError(
                f"{self.name} does not know {first_few(unknown, 20)}. Its classes are "
                f"{first_few(self.model.class_names, 100)}. Pair the classes with --set "
                f"'{setting}={{YOURS: THE_MODELS}}', or use a model that was trained on yours."
            )
        return labels

    def has_trained_on(self, records: Sequence[Record]) -> np.ndarray | None:
        """Returns bool `[N]`, or None if the model has no record of its training images."""
        if self.config.checkpoint in PRETRAINED:
            return np.zeros(len(records), bool)
        stored = RunDirectory(run).data_hashes() if (run := self.config.run_dir) else {}
        if "train" not in stored:
            return None
        hashes = np.array([image_hash(record.image) for record in records], np.uint64)
        return np.isin(hashes, stored["train"][:, 0])

    def predict(
        self, records: Sequence[Record], labels: Sequence[int], dataset: Dataset
    ) -> list[Prediction]:
        """Predicts the images that are not in the cache, and returns a reader for each image.

        Args:
            labels: For each of the model's classes, its id in `dataset`, or -1.
        """

        def converted(read: Prediction) -> Arrays:
            return self.labeller.in_classes(read(), labels, dataset)

        found = cached_predictions(self.fingerprint, records, self.predict_stream)
        return [functools.partial(converted, read) for read in found]

    def predict_stream(self, records: Iterable[Record]) -> Iterator[Arrays]:
        """Yields each image's prediction in the model's own classes, without the cache."""
        inputs = (Input(record.read_image()) for record in records)
        return (prediction for _, prediction in self.labeller.predictor.predict_stream(inputs))
