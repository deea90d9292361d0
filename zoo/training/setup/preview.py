"""The part of the data check that looks at augmented samples, as the model is going to see them."""

import itertools
import json
import logging
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from zoo import files, models
from zoo.data import Dataset
from zoo.engine.loop.batches import untuned
from zoo.reporting.drawing.samples import Sample, sample_sheet
from zoo.runs.directory import RunDirectory
from zoo.tasks import Task

_log = logging.getLogger(__name__)

_SHOWN, _MEASURED = 12, 200


def preview(
    task: Task,
    batches: tf.data.Dataset,
    model: models.Model | None,
    dataset: Dataset,
    directory: RunDirectory,
) -> None:
    """Draws a sheet of samples. The data report gets whether they suit the `model`, if any."""
    samples = untuned(batches).unbatch().as_numpy_iterator()
    shown = list(itertools.islice(samples, min(len(dataset.train), _SHOWN)))
    pictures = [picture for each in shown for picture in task.draw_sample(each, dataset)]
    sheet = sample_sheet(pictures, dataset.class_names, *_legend(shown, dataset))
    with files.atomic(directory.data_samples) as draft:
        files.write_jpeg(draft, sheet)
    _log.info("Augmented samples: %s", directory.data_samples)
    if model is None:
        return

    count = min(len(dataset.train), _MEASURED)
    figures, warnings = task.check_samples(itertools.chain(shown, samples), model, count)
    if figures or warnings:
        report = json.loads(directory.data_report.read_bytes()) | figures
        for message in warnings:
            _log.warning("%s", message)
            report["problems"].append({"severity": "warning", "message": message, "file": None})
        files.write_json(directory.data_report, report)


def _legend(samples: Sequence[Sample], dataset: Dataset) -> tuple[list[int], bool]:
    """Returns the classes of the samples' masks or objects, and whether 0 is the background."""
    has_masks = any("mask" in sample for sample in samples)
    key, void = ("mask", dataset.ignore_label) if has_masks else ("classes", -1)
    drawn = {label for sample in samples for label in np.unique(sample.get(key, [])).tolist()}
    return sorted(drawn - {void}), has_masks and 0 not in (dataset.things or ())
