"""The thresholds of best F1, against a search over pycocotools' matches and a worked example."""

import json

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from zoo.evaluation.metrics.thresholds import MIN_OBJECTS, OperatingPoint


def box(x, category, **more):
    return {"bbox": [x, 0, 10, 10], "category_id": category, "iscrowd": 0, "area": 100, **more}


def test_a_worked_example():
    truth = [box(0, 7), box(20, 7), box(40, 3), box(60, 3), box(80, 3, iscrowd=1)]
    found = [
        box(80, 3, score=0.95),  # On the crowd.
        box(0, 7, score=0.9),
        box(1, 7, score=0.85),  # The same object again.
        box(40, 7, score=0.8),  # The wrong class.
        box(20, 7, score=0.7),
        *(box(100 + 20 * n, 3, score=0.3) for n in range(5)),
        box(60, 3, score=0.2),
    ]
    point = OperatingPoint([{"key": "a", "truth": truth, "found": found}], [7, 3], 0.05)
    scores = point.scores(["cat", "dog"])
    assert (scores["threshold"], scores["precision"], scores["recall"]) == (0.5, 0.5, 0.5)
    assert scores["threshold_per_class"] == {"cat": None, "dog": None}
    assert scores["precision_per_class"] == {"cat": 0.5, "dog": None}
    assert point.confusion.details()["confusion"] == [[2, 0, 0], [1, 0, 1], [1, 0, 0]]
    assert scores["count_error"] == 4  # 4 cats for 2, and no dog for 2.


def test_without_a_hit_there_is_no_threshold():
    image = {"key": "a", "truth": [box(0, 1)], "found": [box(50, 1, score=0.9)]}
    point = OperatingPoint([image], [1], 0.05)
    assert point.thresholds is None and point.confusion.details()["confusion"] == [[0, 1], [1, 0]]


def test_no_threshold_is_better_by_pycocotools_matches(real_data):
    folder = real_data("scoring") / "coco"
    truth = COCO(folder / "instances_val2014_100.json")
    found = json.loads((folder / "instances_val2014_fakebbox100_results.json").read_text())
    for number, each in enumerate(found):  # So that the weak ones are mostly wrong.
        each["bbox"][0] += each["bbox"][2] * (each["score"] < 0.4 and number % 8 > 0)
    official = COCOeval(truth, truth.loadRes(json.loads(json.dumps(found))), "bbox")
    official.evaluate()
    parts = [e for e in official.evalImgs if e and e["aRng"] == official.params.areaRng[0]]

    def f1(threshold, category=None):
        hits = total = 0
        for each in (e for e in parts if category in (None, e["category_id"])):
            is_kept = (np.array(each["dtScores"]) > threshold) & ~each["dtIgnore"][0].astype(bool)
            hits += np.sum(each["dtMatches"][0][is_kept] > 0)
            total += is_kept.sum() + np.sum(each["gtIgnore"] == 0)
        return 2 * hits / total

    images = [
        {"key": n, "truth": truth.imgToAnns[n], "found": [e for e in found if e["image_id"] == n]}
        for n in truth.imgs
    ]
    thresholds = OperatingPoint(images, list(truth.cats), 0).thresholds
    grid = np.linspace(0, 1, 51)
    assert 0.2 < thresholds.overall < 0.6 and f1(thresholds.overall) >= max(map(f1, grid))
    for category, own in zip(truth.cats, thresholds.per_class, strict=True):
        assert (own is None) == (len(truth.getAnnIds([], [category], [], False)) < MIN_OBJECTS)
        if own is not None:
            assert f1(own, category) >= max(f1(each, category) for each in grid)
