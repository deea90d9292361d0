"""The part of the data check that looks at augmented samples, as the model is going to see them."""

import itertools
import json
import logging

import numpy as np
import tensorflow as tf

from zoo import files, models
from zoo.data import Dataset
from zoo.engine.loop.batches import untuned
from zoo.reporting.drawing.samples import sample_sheet
from zoo.runs.directory import RunDirectory
from zoo.tasks import Task

_log = logging.getLogger(__name__)

_SHOWN, _MEASURED = 12, 200


def preview(
    task: Task,
    batches: tf.data.Dataset,
    model: models.Model,
    dataset: Dataset,
    directory: RunDirectory,
) -> None:
    """Draws a sheet of samples, and adds what the task finds in them to the data report."""
    samples = untuned(batches).unbatch().as_numpy_iterator()
    shown = list(itertools.islice(samples, min(len(dataset.train), _SHOWN)))
    pictures = [picture for each in shown for picture in task.draw_sample(each, dataset)]
    in_masks = {label for each in shown for label in np.unique(each.get("mask", [])).tolist()}
    sheet = sample_sheet(pictures, sorted(in_masks - {dataset.ignore_label}), dataset.class_names)
    with files.atomic(directory.data_samples) as draft:
        files.write_jpeg(draft, sheet)
    _log.info("Augmented samples: %s", directory.data_samples)

    count = min(len(dataset.train), _MEASURED)
    figures, warnings = task.check_samples(itertools.chain(shown, samples), model, count)
    if figures or warnings:
        report = json.loads(directory.data_report.read_bytes()) | figures
        for message in warnings:
            _log.warning("%s", message)
            report["problems"].append({"severity": "warning", "message": message, "file": None})
        files.write_json(directory.data_report, report)
