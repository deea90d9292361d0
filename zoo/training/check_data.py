"""`--mode=check_data`: reads every file, and draws some augmented samples."""

import logging
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from zoo import models, tasks
from zoo.config import RecipeConfig
from zoo.data import Dataset
from zoo.data.check.usable import require_usable
from zoo.data.views import in_tiles
from zoo.models.registry import find
from zoo.reporting.tables import count_table
from zoo.runs import failures
from zoo.runs.devices import on_one_device
from zoo.runs.directory import RunDirectory
from zoo.tasks.task import tiling
from zoo.training.auto import apply_auto
from zoo.training.run import MakeBatches
from zoo.training.setup.preview import preview
from zoo.training.teaching import teacher_at_hand

_log = logging.getLogger(__name__)

BuildModel = Callable[[Any, Dataset, str | None], models.Model]
"""Takes the config, the data set and the backbone's weights."""


def check_data(config: RecipeConfig, build_model: BuildModel, make_batches: MakeBatches) -> None:
    devices = on_one_device(config.devices)
    task, directory = tasks.of(config), RunDirectory(config.output.model_dir)
    teacher, dataset = teacher_at_hand(config), None
    open_dataset: Callable[..., Dataset] = (teacher or task).open_dataset
    if config.auto:
        config, dataset = apply_auto(config, devices, open_dataset)
    dataset = dataset or open_dataset(config)
    directory.keep_data_counts()
    splits = require_usable(dataset, config.data, directory.data_report)
    if dataset.class_names:
        _log.info("\n%s\n", count_table(splits, task.unit))
    if teacher:
        dataset = teacher.with_targets(dataset, find(config.model.name))
    dataset = in_tiles(dataset, tiling(config.data))
    model = build_model(config, dataset, None)
    with failures.explained(workers=1):
        batches = make_batches(dataset, model, config, 0, tf.distribute.InputContext())
        preview(task, batches, None if config.has_default_model else model, dataset, directory)
    directory.push()
    _log.info("The data is ready for training. Report: %s", directory.data_report)
