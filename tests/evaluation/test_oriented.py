"""Scores of oriented boxes, on worked examples."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from tests.ops.test_oriented import random_boxes, true_iou
from tests.support import detectors
from zoo import data
from zoo.data.objects import box_corners
from zoo.evaluation.evaluators.oriented import OrientedEvaluator, polygon_overlaps
from zoo.ops.detection import oriented


@pytest.fixture(scope="module")
def model():
    return detectors.detector("OrientedDetector", 2)


def scored(model, truth, found, difficult=(), hidden=None):
    """All objects have the first class, and the detections' scores fall."""
    truth, found = np.float32(truth), np.float32(found)
    upright = np.array(oriented.upright(truth))
    entries = [
        data.Entry(str(n), box, 0, n in difficult, n in difficult) for n, box in enumerate(upright)
    ]
    objects = data.Objects.of("labels", entries)
    objects = dataclasses.replace(objects, fields={"oriented_boxes": truth}, hidden=hidden)
    measured = {"boxes": np.array(oriented.upright(found)), "oriented_boxes": found}
    measured |= {"scores": np.linspace(0.9, 0.5, len(found)), "classes": np.zeros(len(found), int)}
    evaluator = OrientedEvaluator(model)
    record = data.Record("a", Path("a.png"), objects=objects)
    evaluator.update(record, {"image": np.zeros((1000, 1000, 3), np.uint8)}, measured)
    return evaluator.result()


def test_a_crossing_box_is_a_false_alarm_though_its_upright_box_is_right(model):
    scores = scored(model, [[50, 50, 80, 6, 0.7]], [[50, 50, 80, 6, -0.7], [50, 50, 80, 6, 0.7]])
    assert (scores["ap"], scores["precision"], scores["recall"]) == pytest.approx((0.5, 0.5, 1))


def test_ap_counts_the_overlaps_that_shapely_passes(model):
    random = np.random.default_rng(0)
    for truth in random_boxes(0, 12):
        found = truth + random.normal(0, 0.1, 5) * [*[min(truth[2:4])] * 4, 0.3]
        passed = true_iou([truth], [found])[0, 0] >= np.linspace(0.5, 0.95, 10)
        assert scored(model, [truth], [found])["ap"] == pytest.approx(passed.mean())
    boxes = random_boxes(1, 30)
    entries = [{"obb": box.tolist(), "iscrowd": 0} for box in boxes]
    np.testing.assert_allclose(
        polygon_overlaps(entries, entries), true_iou(boxes, boxes), atol=1e-5
    )


def test_the_angle_error_wraps_and_leaves_squares_out(model):
    truth = [[50, 50, 60, 20, np.radians(89)], [150, 50, 20, 20, 0]]
    scores = scored(model, truth, [[50, 50, 60, 20, np.radians(-88)], [150, 50, 20, 20, 0.5]])
    assert scores["recall"] == 1 and scores["median_angle_error"] == pytest.approx(3, abs=1e-3)
    assert list(scores["angle_error_per_class"].values())[1] is None


def test_difficult_objects_and_regions_count_neither_way(model):
    truth = [[50, 50, 60, 20, 0.5], [150, 50, 60, 20, 1], [250, 50, 60, 20, 1]]
    found = [[150, 50, 60, 20, 1], [60, 160, 20, 10, 1], [50, 50, 60, 20, 0.5]]
    region = box_corners(np.float32([[30, 130, 100, 200]]))
    scores = scored(model, truth, found, difficult=(1, 2), hidden=region)
    assert (scores["ap"], scores["precision"], scores["recall"]) == pytest.approx((1, 1, 1))
    assert scores["never_predicted"] == []
    assert scored(model, truth, found, difficult=(1, 2))["ap"] == pytest.approx(0.5)
