"""Predicts each image with a head that was trained on the other folds."""

import dataclasses
import functools
import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence

from zoo import data, files
from zoo.config import InferenceConfig
from zoo.config.dotted import Settings, flatten
from zoo.config.flags import Arguments
from zoo.config.labelling import AuditConfig
from zoo.data import Dataset, Record
from zoo.data.check.hashes import fingerprint, hash_dataset
from zoo.data.holdout import in_folds
from zoo.labelling.cache import cached_predictions
from zoo.labelling.model import LabellingModel
from zoo.serving.labellers.base import Prediction
from zoo.serving.results.base import Arrays
from zoo.tasks import Task
from zoo.training.auto.choice import Problem
from zoo.training.auto.heads import choose_head
from zoo.training.scripts import run_script, script_of

_log = logging.getLogger(__name__)


def cross_validate(
    task: Task,
    config: InferenceConfig,
    audit: AuditConfig,
    dataset: Dataset,
    wanted: Sequence[Record],
) -> list[Prediction]:
    """Returns a held-out prediction for each `wanted` record of `dataset.train`.

    Args:
        config: Its devices and its tiles apply to the heads.
    """
    records = list(dataset.train)
    arguments = _arguments(task, config, audit, dataset)
    state = fingerprint(hash_dataset(dataset)["train"]), dataset.class_names, arguments
    by_record: dict[Record, Prediction] = {}
    for number, fold in enumerate(folds := in_folds(records, audit.folds), 1):
        held_out = {records[position] for position in fold}
        others = dataclasses.replace(dataset, train=[r for r in records if r not in held_out])
        own, title = [r for r in wanted if r in held_out], f"Fold {number} of {len(folds)}"
        predict = functools.partial(_train_and_predict, task, arguments, others, title)
        key = files.cache_key(state, sorted(record.name for record in held_out))
        by_record |= zip(own, cached_predictions(key, own, predict, title), strict=True)
    return [by_record[record] for record in wanted]


def _arguments(
    task: Task, config: InferenceConfig, audit: AuditConfig, dataset: Dataset
) -> Arguments:
    """Chooses the settings once for all folds, so that they can share the feature cache."""
    kept = {"data": {"tile_size", "tile_overlap"}, "devices": {"num_gpus", "gpu_devices"}}
    own: Settings = flatten(config.model_dump(include=kept, exclude_defaults=True))
    own |= {"data.dataset": "own:fold", "mode": "train", "logging.level": "error"}
    for key in config.data.model_dump(include={"ignore_label", "max_objects"}):
        own[f"data.{key}"] = getattr(dataset, key)
    length = {"train.epochs": 1, "train.steps_per_epoch": audit.steps} if audit.steps else {}
    with tempfile.TemporaryDirectory() as empty:
        flags = own | length | {"output.model_dir": empty}
        start = script_of(task).command_line.resolve(Arguments("auto", flags, []))
    choice = choose_head(start, Problem(start, start.auto, dataset, False, task.open_dataset))
    steps = choice.settings["train.epochs"] * choice.settings["train.steps_per_epoch"]
    length = {"train.epochs": 1, "train.steps_per_epoch": steps}  # Each epoch would save the model.
    return Arguments(choice.preset, {**choice.settings, **own, **length}, [])


def _train_and_predict(
    task: Task, arguments: Arguments, dataset: Dataset, title: str, records: Iterable[Record]
) -> Iterator[Arrays]:
    @data.register_dataset
    def fold(_: object) -> Dataset:
        return dataset

    steps = arguments.flags["train.steps_per_epoch"]
    _log.info("%s: a head learns from %d images, in %d steps", title, len(dataset.train), steps)
    with tempfile.TemporaryDirectory() as folder:
        flags = arguments.flags | {"output.model_dir": folder}
        run_script(task, dataclasses.replace(arguments, flags=flags))
        head = LabellingModel.open(folder, Arguments(None, {}, []))
    for prediction in head.predict_stream(records):
        yield head.labeller.in_classes(prediction, range(dataset.num_classes), dataset)
