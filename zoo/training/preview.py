"""The part of the data check that looks at augmented samples, as the model is going to see them."""

import itertools
import json
import logging

import numpy as np
import tensorflow as tf

from zoo import files, models
from zoo.data import Dataset
from zoo.engine.batches import untuned
from zoo.ops import boxes as box_ops
from zoo.reporting.samples import sample_sheet
from zoo.training.run_directory import RunDirectory

_log = logging.getLogger(__name__)

_SHOWN, _MEASURED = 12, 200
_COVERING_IOU = 0.5
_LEAST_COVERAGE = 0.7


def preview(
    batches: tf.data.Dataset, model: models.Model, dataset: Dataset, directory: RunDirectory
) -> None:
    """Draws a sheet of samples, and for a detector adds its anchors' coverage to the report."""
    is_detector = isinstance(model, models.Detector)
    count = min(len(dataset.train), _MEASURED if is_detector else _SHOWN)
    samples = untuned(batches).unbatch().as_numpy_iterator()
    shown = list(itertools.islice(samples, min(count, _SHOWN)))
    with files.atomic(directory.data_samples) as draft:
        sample_sheet(shown, dataset.class_names, dataset.ignore_label).save(draft, quality=90)
    _log.info("Augmented samples: %s", directory.data_samples)
    if isinstance(model, models.Detector):
        measured = itertools.chain(shown, itertools.islice(samples, count - len(shown)))
        boxes = [each["boxes"][each["classes"] >= 0] for each in measured]
        _report_coverage(boxes, model.anchor_boxes(shown[0]["image"].shape[:2]), directory)


def _report_coverage(boxes: list[np.ndarray], anchors: tf.Tensor, directory: RunDirectory) -> None:
    best = np.concatenate([box_ops.iou(each, anchors).numpy().max(axis=1) for each in boxes])
    if not best.size:
        return
    share = float(np.mean(best >= _COVERING_IOU))
    side = np.median(box_ops.area(np.concatenate(boxes)) ** 0.5)
    message = (
        f"Anchors cover {share:.0%} of {best.size} training boxes by an IoU of {_COVERING_IOU} or "
        f"more. At the training size, the median box has a side of {side:.0f} pixels and the "
        f"smallest anchor of {np.min(box_ops.area(anchors)) ** 0.5:.0f}."
    )
    report = json.loads(directory.data_report.read_bytes()) | {"anchor_coverage": share}
    if share < _LEAST_COVERAGE:
        message += " Raise --image_size, or set anchor_scale and anchor_ratios in --model_kwargs."
        report["problems"].append({"severity": "warning", "message": message, "file": None})
    _log.log(logging.WARNING if share < _LEAST_COVERAGE else logging.INFO, "%s", message)
    files.write_json(directory.data_report, report)
