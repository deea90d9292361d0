"""What scoring holds, sends and stores grows with the data, and not with the classes squared."""

import json
import types
from pathlib import Path

import keras
import numpy as np
import pytest

from zoo import data, evaluation
from zoo.evaluation.metrics import confusion
from zoo.evaluation.metrics.confusion import ConfusionMatrix


def model_of(num_classes, multi_label=False):
    names = [str(label) for label in range(num_classes)]
    return types.SimpleNamespace(
        num_classes=num_classes, class_names=names, multi_label=multi_label
    )


def merged(workers):
    """Adds the workers' states up as a cluster does. Also returns the bytes that were sent."""
    messages = [json.dumps(each.state()) for each in workers]
    workers[0].reset()
    for message in messages:
        workers[0].merge(json.loads(message))
    return workers[0], sum(map(len, messages))


def classified(rows, multi_label=False):
    model = model_of(len(rows[0][1]), multi_label)
    workers = [evaluation.ClassificationEvaluator(model) for _ in range(2)]
    for index, (truth, found) in enumerate(rows):
        record = data.Record("", Path(), **{"labels" if multi_label else "label": truth})
        measured = {"probabilities": found, "classes": np.argsort(-found), "present": found > 0.5}
        workers[index % 2].update(record, {}, measured)
    return merged(workers)


def test_ten_thousand_classes_keep_only_the_cells_that_occur():
    pairs = [(9999, 9999), (9999, 3), (9999, 3), (3, 3), (5000, 0)]
    rows = [(truth, (np.arange(10_000) == guess).astype("f4")) for truth, guess in pairs]
    evaluator, sent = classified(rows)
    cells = [[3, 3, 1], [5000, 0, 1], [9999, 3, 2], [9999, 9999, 1]]
    assert evaluator.details() == {"unit": "images", "confusion_cells": cells}
    assert evaluator.result()["recall_per_class"]["9999"] == 1 / 3
    assert sent < 20 * 10_000


def test_imagenets_classes_still_get_the_whole_matrix():
    evaluator, _ = classified([(7, (np.arange(1000) == 999).astype("f4"))])
    matrix = np.array(evaluator.details()["confusion"])
    assert matrix.shape == (1000, 1000) and np.argwhere(matrix).tolist() == [[7, 999]]


def test_several_labels_score_exactly_from_a_few_bytes_for_each_probability():
    random = np.random.default_rng(0)
    probabilities, is_true = random.random((40, 600), "f4"), random.random((40, 600)) < 0.05
    rows = [(tuple(np.flatnonzero(row)), p) for row, p in zip(is_true, probabilities, strict=True)]
    evaluator, sent = classified(rows, multi_label=True)

    ranked = np.take_along_axis(is_true, np.argsort(-probabilities, 0), 0)
    precisions = ranked.cumsum(0) / np.arange(1, 41)[:, None]
    expected = [
        p[r].mean() if r.any() else None for p, r in zip(precisions.T, ranked.T, strict=True)
    ]
    assert list(evaluator.result()["ap_per_class"].values()) == pytest.approx(expected)
    assert sent < 7 * probabilities.size


def test_a_segmenter_of_many_classes_keeps_only_the_cells_that_occur():
    workers = [evaluation.SegmentationEvaluator(model_of(50_000)) for _ in range(2)]
    truth, labels = np.int32([[49_999, 49_999], [255, 300]]), np.int32([[49_999, 300], [7, 300]])
    for worker in workers:
        assert worker.update(None, {"mask": truth}, {"labels": labels, "loss": 0}) == 0.5
    evaluator, sent = merged(workers)
    cells = [[300, 300, 2], [49_999, 300, 2], [49_999, 49_999, 2]]
    assert evaluator.details() == {"confusion_cells": cells} and sent < 1000
    assert evaluator.result()["mean_iou"] == 0.5


def test_counting_by_runs_equals_counting_each_pixel(monkeypatch):
    monkeypatch.setattr(confusion, "_PIXELS_AT_ONCE", 100)
    truth, labels = np.random.default_rng(0).integers(0, 4, (2, 30, 7), np.uint8).repeat(3, -1)
    truth[:6] = 255
    (matrix := ConfusionMatrix(4, ignore_label=255)).update(truth, labels)
    (peer := keras.metrics.MeanIoU(4, ignore_class=255)).update_state(truth, labels)
    assert matrix.details()["confusion"] == peer.total_cm.numpy().tolist()
