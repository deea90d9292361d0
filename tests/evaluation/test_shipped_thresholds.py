"""`zoo eval` counts hits and mistakes at the thresholds that `predict` applies."""

import collections
import dataclasses
import html
import json

import pytest
import tensorflow as tf
from PIL import Image

import zoo
from tests.support import painted
from tests.support.commands import zoo_command
from tests.support.runs import Stump
from tests.support.tensors import liven
from zoo import models
from zoo.hub.catalogue import PRETRAINED

RED, GREEN, BLUE = painted.NAMES
BOXES = {RED: [6, 6, 39, 39], GREEN: [120, 52, 24, 24], BLUE: [10, 82, 50, 10]}
STORED = models.Thresholds(0.6, [0.8, None, 0.1])
# The score of each patch, and the patches that are labelled. A green 0.6 equals its threshold.
SCENES = [
    ((0.9, 0.6, 0.2), [RED, GREEN]),
    ((0.7, 0.7, 0.3), [RED, GREEN, BLUE]),
    ((0.4, 0.9, 0.0), [RED, BLUE]),
    ((0.2, 0.45, 0.08), [GREEN]),
]


@models.register
class PatchBoxFinder(painted.PatchFinder):
    predicts_instance_masks = False

    def detect(self, images, selection=None):
        found = super().detect(images, selection)
        shapes = {
            "boxes": [None, 20, 4],
            "scores": [None, 20],
            "classes": [None, 20],
            "count": [None],
        }
        return {key: tf.ensure_shape(found[key], shape) for key, shape in shapes.items()}


def write_data(root, names):
    """Writes the scenes as COCO, where the model's classes have those `names`, in their order."""
    ids = {name: number for number, name in enumerate(dict.fromkeys(names.values()), 1)}
    (root / "val").mkdir(parents=True)
    images, annotations = [], []
    for number, (scores, labelled) in enumerate(SCENES):
        Image.fromarray(painted.scene(scores=scores)).save(root / "val" / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "height": 96, "width": 160})
        for name in filter(names.__contains__, labelled):
            entry = {"image_id": number, "category_id": ids[names[name]], "bbox": BOXES[name]}
            annotations.append({"id": len(annotations) + 1, **entry})
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (root / "val" / "_annotations.coco.json").write_text(json.dumps(document))
    return root


def saved(path, thresholds, floor=0.05):
    model = PatchBoxFinder(category_ids=[1, 2, 3])
    model.thresholds, model.selection = thresholds, models.Selection(score_threshold=floor)
    model.save(path)
    return path


def assert_describes_predict(model, names, folder):
    """Counts what `predict` returns for each scene, and compares the evaluation in `folder`."""
    hits, true, predicted, by_image = *(collections.Counter() for _ in range(3)), {}
    for number, (scores, labelled) in enumerate(SCENES):
        found = set(model.predict(painted.scene(scores=scores)).names) & names.keys()
        labelled = set(labelled) & names.keys()
        for counter, own in (hits, found & labelled), (true, labelled), (predicted, found):
            counter.update(names[name] for name in own)
        by_image[str(number)] = 2 * len(found & labelled) / (len(found) + len(labelled))
    scores, details = (
        json.loads((folder / f"{n}.json").read_text()) for n in ("metrics", "details")
    )
    assert scores["precision"] == hits.total() / predicted.total()
    assert scores["recall"] == hits.total() / true.total()
    assert scores["recall_per_class"] == {name: hits[name] / true[name] for name in true}
    precisions = {name: hits[name] / predicted[name] for name in predicted}
    assert scores["precision_per_class"] == dict.fromkeys(true) | precisions
    shown = details["worst"] + details["best"]
    assert {each["name"].split("/")[-1]: each["score"] for each in shown} == by_image
    for kind, counter in ("misses", true - hits), ("false_alarms", predicted - hits):
        counts = {each["class"]: each[kind]["count"] for each in details["mistakes"]}
        assert +collections.Counter(counts) == counter
    assert scores["note"] in html.unescape((folder / "report.html").read_text())
    return scores


SAME = {name: name for name in painted.NAMES}


@pytest.mark.parametrize(
    ("names", "class_map", "expected"),
    [
        (SAME, None, {RED: 0.8, GREEN: None, BLUE: 0.1}),
        ({BLUE: BLUE, GREEN: GREEN}, {}, {BLUE: 0.1, GREEN: None}),
        (
            {GREEN: GREEN, RED: "other", BLUE: "other"},
            {"other": [RED, BLUE]},
            {GREEN: None, "other": 0.1},
        ),
    ],
    ids=["same classes", "fewer, in another order", "two classes as one"],
)
def test_other_data_is_scored_at_the_stored_thresholds(names, class_map, expected, tmp_path):
    model = zoo.load(saved(tmp_path / "model.keras", STORED))
    settings = {"evaluation.class_map": class_map}
    model.evaluate(write_data(tmp_path / "data", names), output_dir=tmp_path, settings=settings)
    scores = assert_describes_predict(model, names, tmp_path)
    assert (scores["threshold"], scores["threshold_source"]) == (0.6, "stored")
    assert scores["threshold_per_class"] == expected
    assert scores["best_f1"] > scores["f1"] and "flatters" not in scores["note"]


def test_a_given_threshold_wins_and_changes_no_ap(tmp_path):
    path, data = saved(tmp_path / "model.keras", STORED, 0.5), write_data(tmp_path / "data", SAME)
    flags = f"--model={path}", f"--data_dir={data}", f"--output_dir={tmp_path}"
    assert "0.3, the threshold that you gave" in zoo_command("eval", *flags, "--threshold=0.3")
    scores = assert_describes_predict(zoo.load(path, threshold=0.3), SAME, tmp_path)
    assert (scores["threshold"], scores["threshold_source"]) == (0.3, "given")
    found = json.loads((tmp_path / "coco/boxes.json").read_text())
    assert min(each["score"] for each in found) > 0.5


@pytest.mark.parametrize("is_pretrained", [False, True])
def test_a_model_without_thresholds_is_scored_at_its_default(is_pretrained, tmp_path, monkeypatch):
    name = path = saved(tmp_path / "model.keras", None, 0.5)
    if is_pretrained:  # Its evaluation takes all scores, for AP, and its `predict` those over 0.5.
        name = "detr_resnet50_coco"
        named = [
            each._replace(name=n)
            for each, n in zip(PRETRAINED[name].classes()[:3], SAME, strict=True)
        ]
        record = dataclasses.replace(PRETRAINED[name], classes=lambda: named)
        monkeypatch.setattr("zoo.runs.scoring.PRETRAINED", {name: record})
        monkeypatch.setattr(models, "from_pretrained", lambda _: PatchBoxFinder())
    model = zoo.load(name)
    model.evaluate(write_data(tmp_path / "data", SAME), output_dir=tmp_path)
    scores = assert_describes_predict(model, SAME, tmp_path)
    assert (scores["threshold"], scores["threshold_source"]) == (0.5, "default")
    assert scores["best_f1_threshold"] != 0.5 and zoo.load(path).model.thresholds is None


def test_several_labels_are_scored_at_the_threshold_of_predict(tmp_path):
    rows = ["file,labels"]
    for number, (scores, _) in enumerate(SCENES):
        Image.fromarray(painted.scene(scores=scores)).save(tmp_path / f"{number}.png")
        rows.append(f"{number}.png,{['a|b', 'c'][number % 2]}")
    (tmp_path / "val.csv").write_text("\n".join(rows))
    for name, multi_label in ("several", True), ("one", False):
        model = models.Classifier(
            3, Stump(), image_size=32, multi_label=multi_label, class_names=list("abc")
        )
        liven(model).save(tmp_path / f"{name}.keras")
    for threshold in 0, 1:
        model = zoo.load(tmp_path / "several.keras", threshold=threshold)
        assert model.evaluate(tmp_path, output_dir=tmp_path / "out")["recall"] == 1 - threshold
    with pytest.raises(SystemExit, match="is for detectors"):
        flags = f"--data_dir={tmp_path}", f"--output_dir={tmp_path}/out", "--threshold=0.5"
        zoo_command("eval", f"--model={tmp_path}/one.keras", *flags)
