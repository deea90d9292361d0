"""OKS AP against pycocotools, and pixel errors on a worked example."""

import collections
import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.data import test_keypoint_labels as labels
from tests.support import detectors
from zoo import data
from zoo.config.tasks.keypoints import KeypointData
from zoo.data.demo.dancers import write_dancers
from zoo.evaluation.evaluators.keypoints import KeypointEvaluator
from zoo.reporting.tables import score_table

FIGURES = "ap", "ap50", "ap75", "ap_medium", "ap_large", "ar20"


def scored(dataset, results):
    """`results` are in COCO's format, each with a "bbox" too."""
    names, by_image = dataset.skeleton.names, collections.defaultdict(list)
    model = detectors.detector(
        "KeypointDetector", 1, keypoint_names=names, category_ids=dataset.category_ids
    )
    for each in results:
        by_image[each["image_id"]].append(each)
    evaluator = KeypointEvaluator(model)
    for record in dataset.val:
        own = by_image[record.id]
        boxes = np.reshape([each["bbox"] for each in own], (-1, 2, 2)).cumsum(axis=1)
        measured = {"boxes": boxes.reshape(-1, 4), "scores": np.array([e["score"] for e in own])}
        measured["keypoints"] = np.reshape([e["keypoints"] for e in own], (-1, len(names), 3))
        measured["classes"] = np.zeros(len(own), int)
        evaluator.update(record, {"image": np.zeros((*record.objects.size, 0))}, measured)
    return evaluator.result()


def made_up(truth):
    """Each subject, crowds and unlabelled ones too, gets up to three detections of any quality."""
    random, results = np.random.default_rng(0), []
    for entry in truth.anns.values():
        for _ in range(random.integers(4)):
            keypoints = np.reshape(entry["keypoints"], (-1, 3)).astype(float)
            keypoints[keypoints[:, 2] == 0, :2] = entry["bbox"][:2]
            spread = random.uniform(0, 0.12) * entry["area"] ** 0.5
            keypoints[:, :2] += random.normal(0, spread, (len(keypoints), 2))
            shared = {key: entry[key] for key in ("image_id", "category_id", "bbox")}
            results.append(
                shared | {"keypoints": [*keypoints.flat], "score": random.uniform(0.1, 1)}
            )
    return results


def assert_as_pycocotools(root, truth, sigmas=None):
    results = made_up(truth)
    without_boxes = [{k: v for k, v in each.items() if k != "bbox"} for each in results]
    official = COCOeval(truth, truth.loadRes(without_boxes), "keypoints")
    if sigmas:
        official.params.kpt_oks_sigmas = np.array(sigmas)
    official.evaluate(), official.accumulate(), official.summarize()
    scores = scored(data.open_dataset(KeypointData(dir=root), train=False), results)
    ours = [-1 if (value := scores[f"keypoint_{name}"]) is None else value for name in FIGURES]
    assert ours == pytest.approx(official.stats[: len(FIGURES)], abs=1e-5) and 0.05 < ours[0] < 0.9


def test_cocos_people_score_as_in_pycocotools(real_data, tmp_path):
    (tmp_path / "annotations").symlink_to(real_data("coco_keypoints"))
    (tmp_path / "val2017").symlink_to(next(real_data("coco_tiny").rglob("val2017")))
    assert_as_pycocotools(tmp_path, COCO(tmp_path / "annotations/person_keypoints_val2017.json"))


def test_other_subjects_score_as_the_manual_says(tmp_path):
    write_dancers(tmp_path, train=1, val=12, size=(128, 192))
    truth = COCO()
    truth.dataset = json.loads((tmp_path / "annotations/person_keypoints_val.json").read_text())
    truth.dataset["info"] = {}
    for number, entry in enumerate(truth.dataset["annotations"], 1):
        area = 0.53 * entry["bbox"][2] * entry["bbox"][3]
        entry |= {"id": number, "area": area, "iscrowd": 0, "num_keypoints": 7}
    truth.createIndex()
    assert_as_pycocotools(tmp_path, truth, sigmas=[0.07] * 7)


def test_pixel_errors_count_hidden_and_unsure_keypoints_but_no_unlabelled_one(tmp_path):
    def detection(mouse, score, gaps):
        keypoints = labels.MICE[mouse] * [1, 1, 0] + np.outer(gaps, [0.6, 0.8, 0])
        left, top, right, bottom = labels.BOXES[mouse]
        bbox = [left, top, right - left, bottom - top]
        return {"image_id": 1, "bbox": bbox, "keypoints": keypoints, "score": score}

    dataset = labels.opened(tmp_path, labels.coco())
    first, second = detection(0, 0.9, [5, 20, 99]), detection(1, 0.06, [1, 2, 2])
    scores = scored(dataset, [first, detection(0, 0.5, [0, 0, 0]), second])
    assert (scores["mean_pixel_error"], scores["median_pixel_error"]) == pytest.approx((6, 2))
    rows = [value for row in scores["per_keypoint"].values() for value in row.values()]
    assert rows == pytest.approx([3, 3, 2, 11, 11, 2, 2, 2, 1]) and scores["subjects_missed"] == 0
    assert "left_ear 11.00 11.00 2" in " ".join(score_table(scores, "keypoint_ap").split())
    assert scored(dataset, [first])["subjects_missed"] == 0.5
