"""Adds a teacher's labels to a run's data (knowledge distillation), in one way for all tasks."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from typing import Any

from zoo import files, tasks
from zoo.config.dotted import flatten
from zoo.config.flags import Arguments
from zoo.config.tasks.base import StudentConfig
from zoo.data import Dataset, Record, thumbnails
from zoo.data.holdout import hold_out
from zoo.data.objects import BACKGROUND_NAMES
from zoo.data.readers.images.decoding import Decoding
from zoo.errors import UserError, counted, first_few
from zoo.hub.catalogue import reads_words
from zoo.labelling.model import LabellingModel
from zoo.serving.labellers.base import Prediction
from zoo.serving.unlabelled import list_unlabelled, with_thumbnails

_log = logging.getLogger(__name__)

_PEOPLES_SHARE = 0.25  # Of the samples, at least. Their few labels are the best that there are.
_TOO_ALIKE = "The images of --unlabelled are too few or too alike to hold some out. Name more."


class Teacher:
    """The model `name`, as the teacher of the run with that config.

    Attributes:
        labels: For each of its classes, the data's, or -1. `open_dataset` sets them.
        images: How many the student learns from, by who labelled them. `with_targets` counts them.
    """

    def __init__(self, name: str, config: StudentConfig) -> None:
        settings = flatten(config.teacher.settings) if name == config.teacher.model else {}
        words = {}
        if reads_words(name):
            has_names = config.data.class_names or not config.data.has_source
            named = config.data if has_names else tasks.of(config).open_dataset(config, val=False)
            words["data.class_names"] = named.class_names
        arguments = Arguments(None, words, list(settings.items()), config.trusts_code)
        self.source = LabellingModel.open(name, arguments)
        self.name = self.source.name
        self.labels: list[int] = []
        self.images: dict[str, int] = {}
        self._task, self._labeller = tasks.of(config), self.source.labeller
        self._unlabelled: list[Record] | None = None
        self._predictions: dict[tuple[str, str], Prediction] = {}
        if not isinstance(self.source.model, self._task.model):
            raise UserError(
                f"{name} is a {self.source.task.name} model, and cannot teach {self._task.name}. "
                "Choose another --teacher."
            )
        if self._labeller.predictor.decoding not in (Decoding(), Decoding.of(config.data)):
            raise UserError(f"{name} has other data.bands or data.value_range. Set the same.")

    def open_dataset(self, config: StudentConfig, *, val: bool = True) -> Dataset:
        """Opens the people's data, and adds model-labelled records to its training split.

        Those are of the unlabelled images, or else of the training images once more. If people
        have labelled nothing, a part of them is the validation split.
        """
        has_labels, section = config.data.has_source, config.teacher
        dataset = self._task.open_dataset(config) if has_labels else self._without_labels(config)
        needs = self._task.data_needs(config, None)
        self._labeller.check(dataset, needs)
        if self._unlabelled is None:
            self.labels = self._match_classes(dataset, config)
            self._unlabelled = self._images(dataset, config)
        records = self._labelled(self._unlabelled, dataset, needs)
        if has_labels:
            return dataclasses.replace(
                dataset, train=[*dataset.train, *records], val=dataset.val if val else []
            )
        if len(records) < 2:
            raise UserError(_TOO_ALIKE)
        if not any(record.classes or record.maps for record in records):
            raise UserError(
                f"{self.name} finds no {first_few(dataset.class_names)} in the "
                f"{counted(len(records), 'image')}. Check --class_names and --unlabelled."
            )
        train, held_out = hold_out(records, config.data, section.unlabelled[0])
        is_leak = thumbnails.is_leak(*with_thumbnails(train), *with_thumbnails(held_out))
        if not (train := list(itertools.compress(train, ~is_leak))):
            raise UserError(_TOO_ALIKE)
        return dataclasses.replace(dataset, train=train, val=held_out if val else [])

    def with_targets(self, dataset: Dataset, student: Any) -> Dataset:
        """Returns the data as a model of the class `student` trains on it, with soft targets."""
        own, taught = list[Record](), list[Record]()
        for record in dataset.train:
            prediction = self._predictions[_key(record)] if record.labelled_by else None
            if with_targets := self._labeller.targets(record, prediction, dataset, student):
                (taught if record.labelled_by else own).append(with_targets)
        if unsure := len(dataset.train) - len(own) - len(taught):
            if not taught:
                raise UserError(f"{self.name} is sure of no image. Choose another --teacher.")
            _log.info("Leaving out %s that the teacher is unsure of.", counted(unsure, "image"))
        self.images = {"people": len(own), "model_labelled": len(taught)}
        wanted = len(taught) * _PEOPLES_SHARE / (1 - _PEOPLES_SHARE)
        repeats = max(round(wanted / max(len(own), 1)), 1)
        return dataclasses.replace(dataset, train=own * repeats + taught)

    def _match_classes(self, dataset: Dataset, config: StudentConfig) -> list[int]:
        try:
            return self.source.labels_in(dataset, config.teacher.class_map, "teacher.class_map")
        except UserError as error:
            if config.data.dataset != "demo":
                raise
            raise UserError(
                f"{self.name} has no images to label. Add --unlabelled, --data_dir or both."
            ) from error

    def _without_labels(self, config: StudentConfig) -> Dataset:
        names = list(config.data.class_names or self.source.model.class_names)
        has_others = len(names) < self.source.model.num_classes
        if (
            self._labeller.has_background
            and has_others
            and names[0].lower() not in BACKGROUND_NAMES
        ):
            names.insert(0, BACKGROUND_NAMES[0])
        sources = first_few(map(str, config.teacher.unlabelled))
        described = config.data.model_dump(include={"ignore_label", "max_objects"})
        return Dataset(f"{sources}, model-labelled by {self.name}", names, [], [], **described)

    def _images(self, dataset: Dataset, config: StudentConfig) -> list[Record]:
        section = config.teacher
        if not section.unlabelled:
            usable = (record for record in dict.fromkeys(dataset.train) if not record.errors)
            return [Record(r.name, r.image, decoding=r.decoding) for r in usable]
        decoding, known = Decoding.of(config.data), {"labelled": dataset.train, "val": dataset.val}
        return list_unlabelled(section.unlabelled, decoding, section.max_images, **known)

    def _labelled(
        self, images: Sequence[Record], dataset: Dataset, needs: dict[str, Any]
    ) -> list[Record]:
        fingerprint, records = files.cache_key(self.source.fingerprint, self.labels), []
        predictions = self.source.predict(images, self.labels, dataset)
        for image, prediction in zip(images, predictions, strict=True):
            self._predictions[_key(image)] = prediction
            record = self._labeller.labelled(image, prediction, dataset, needs)
            records.append(dataclasses.replace(record, labelled_by=fingerprint))
        return records


def _key(record: Record) -> tuple[str, str]:
    return record.name, str(record.image)
