"""Our scores are pycocotools'."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support import painted
from zoo import data, models
from zoo.config.sections.data import DetectionData
from zoo.data.objects import Entry
from zoo.evaluation import DetectionEvaluator, Scorer
from zoo.evaluation.metrics.average_precision import coco_scores
from zoo.reporting.glossary import meaning

FIGURES = ["ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"]
FIGURES += ["ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"]


def official(truth_path, results, kind):
    truth = COCO(truth_path)
    evaluation = COCOeval(truth, truth.loadRes(json.loads(json.dumps(results))), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation


def evaluator(class_names, category_ids, masks=False, **selection):
    model = SimpleNamespace(
        class_names=class_names, category_ids=category_ids, predicts_instance_masks=masks
    )
    return DetectionEvaluator(model, models.Selection(**selection))


@pytest.mark.parametrize(
    ("kind", "published"), [("bbox", (0.504581, 0.696973)), ("segm", (0.319545, 0.562288))]
)
def test_cocos_own_example(kind, published, real_data):
    folder = real_data("scoring") / "coco"
    truth = folder / "instances_val2014_100.json"
    results = json.loads((folder / f"instances_val2014_fake{kind}100_results.json").read_text())
    figures, *_ = coco_scores(json.loads(truth.read_text()), results, kind)
    assert list(figures) == FIGURES
    np.testing.assert_allclose(list(figures.values())[:2], published, atol=1e-6)
    np.testing.assert_allclose(
        list(figures.values()), official(truth, results, kind).stats, atol=1e-9
    )


def test_results_score_the_same_against_the_users_own_file(real_data):
    """With crowds, ties, images without objects, gaps in the ids and two workers."""
    root, random = real_data("coco_tiny"), np.random.default_rng(0)
    dataset = data.open_dataset(DetectionData(dir=root), train=False, instance_masks=True)
    first, second = (evaluator(dataset.class_names, dataset.category_ids, True) for _ in range(2))
    for number, record in enumerate(dataset.val):
        sample = record.read()
        twice = np.tile(np.arange(len(sample["boxes"])), 2)
        measured = {key: value[twice] for key, value in sample.items() if key != "image"}
        measured["boxes"] = np.abs(measured["boxes"] + random.normal(0, 2, (len(twice), 4)))
        measured["boxes"][:, 2:] = np.maximum(
            measured["boxes"][:, 2:], measured["boxes"][:, :2] + 1
        )
        measured |= {"scores": random.integers(1, 9, len(twice)) / 10, "count": len(twice)}
        (first if number % 2 else second).update(record, sample, measured)
    first.merge(json.loads(json.dumps(second.state())))

    scores, documents = first.result(), first.documents()
    for prefix, name, kind in ("", "boxes", "bbox"), ("mask_", "masks", "segm"):
        truth = root / "annotations" / "instances_val2017.json"
        expected = official(truth, documents[f"coco/{name}.json"], kind)
        assert 0.2 < expected.stats[0] < 0.8
        np.testing.assert_allclose([scores[prefix + f] for f in FIGURES], expected.stats, atol=1e-6)
        per_class = scores["per_class" if prefix else "box_per_class"].values()
        by_class = expected.eval["precision"][..., 0, -1].mean(axis=(0, 1))
        np.testing.assert_allclose(
            [-1 if ap is None else ap for ap in per_class], by_class, atol=1e-6
        )


def scores_on_a_row_of_objects(count, found, difficult=(), **selection):
    boxes = np.float32([[10 * n, 0, 10 * n + 8, 8] for n in range(count)])
    entries = [Entry(str(n), box, 0, is_difficult=n in difficult) for n, box in enumerate(boxes)]
    record = data.Record("row", None, objects=data.Objects.of("here", entries))
    measured = {"boxes": boxes, "classes": [0] * count, "scores": [0.5] * count, "count": found}
    scorer = evaluator(["bead", "absent"], [7, 0], **selection)
    scorer.update(record, {"image": np.zeros((8, 10 * count, 3))}, measured)
    return scorer.result()


def test_the_cap_can_be_raised():
    assert scores_on_a_row_of_objects(300, 300)["ap"] == pytest.approx(1 / 3, abs=0.01)
    scores = scores_on_a_row_of_objects(300, 300, max_detections=300)
    assert scores["ap"] == scores["ar300"] == pytest.approx(1)


def test_difficult_objects_do_not_count():
    for found in 2, 4:
        assert scores_on_a_row_of_objects(4, found, difficult=[2, 3])["ap"] == pytest.approx(1)


def test_no_detections_score_zero():
    scores = scores_on_a_row_of_objects(3, found=0)
    assert (scores["ap"], scores["ap_large"], scores["never_predicted"]) == (0, None, ["bead"])
    assert scores["per_class"] == {"bead": 0, "absent": None}


def test_every_score_is_explained():
    scores = scores_on_a_row_of_objects(3, found=3)
    assert all(meaning(name) for name in [*FIGURES, *scores] if isinstance(scores[name], float))


class BoxFinder(painted.PatchFinder):
    predicts_instance_masks = False


def test_the_report_scores_and_draws_each_image_at_the_best_threshold(tmp_path):
    objects = data.Objects.of("here", [Entry("square", np.float32([120, 52, 144, 76]), 1)])
    records = []
    for name, ring in ("clean", 0), ("weak alarm", 0.4), ("strong alarm", 0.9):
        Image.fromarray(painted.scene(scores=(ring, 0.6, 0))).save(path := tmp_path / f"{name}.png")
        records.append(data.Record(name, path, objects=objects))
    scorer = Scorer(DetectionEvaluator(BoxFinder()), records)
    assert scorer()["threshold"] == 0.5
    shown = [
        (each["name"], each["score"]) for end in ("worst", "best") for each in scorer.details[end]
    ]
    assert shown == [("strong alarm", 2 / 3), ("weak alarm", 1), ("clean", 1)]
    assert list(scorer.pictures) == ["clean", "weak alarm", "strong alarm"]
    (mistakes,) = scorer.details["mistakes"]
    assert (mistakes["class"], mistakes["false_alarms"]["count"]) == (painted.NAMES[0], 1)
