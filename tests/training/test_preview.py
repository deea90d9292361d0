"""`--mode=check_data` shows augmented samples, and tells whether anchors fit the objects."""

import json

import numpy as np
import pytest
from PIL import Image
from zoo_recipes import detection_coco

from tests.support import detectors
from zoo.data import memo


@pytest.mark.parametrize(("anchor_scale", "is_covered"), [(1.5, True), (12, False)])
def test_anchor_coverage(anchor_scale, is_covered, scenes, tmp_path):
    flags = ["--mode=check_data", f"--data_dir={scenes}", f"--model_dir={tmp_path}"]
    flags += [
        "--backbone=Twig",
        "--image_size=96x128",
        f"--set=model.kwargs.anchor_scale={anchor_scale}",
    ]
    before = memo.fingerprint(sorted(scenes.rglob("*")))
    detection_coco.main(detection_coco.command_line.parse(flags))

    report = json.loads((tmp_path / "data_report.json").read_text())
    assert report["anchor_coverage"] > 0.8 if is_covered else report["anchor_coverage"] < 0.1
    assert any("anchors cover" in each["message"] for each in report["problems"]) != is_covered
    assert np.std(Image.open(tmp_path / "data_samples.jpg")) > 20
    assert memo.fingerprint(sorted(scenes.rglob("*"))) == before


@pytest.mark.parametrize(("size", "is_large_enough"), [("96x128", True), ("32x32", False)])
def test_a_model_without_anchors_is_checked_by_its_cells(size, is_large_enough, scenes, tmp_path):
    flags = ["--mode=check_data", f"--data_dir={scenes}", f"--model_dir={tmp_path}"]
    flags += ["--model_name=DenseDetector", "--backbone=Twig", f"--image_size={size}"]
    detection_coco.main(detection_coco.command_line.parse(flags))
    text = (tmp_path / "data_report.json").read_text()
    assert (json.loads(text)["large_enough"] > 0.7) == is_large_enough and "anchor" not in text
    assert ("DenseDetector finds objects from about 8 pixels" in text) != is_large_enough


def test_no_model_is_spoken_of_unless_one_is_named(scenes, tmp_path, caplog):
    caplog.set_level("INFO", "zoo")
    flags = ["--mode=check_data", f"--data_dir={scenes}", f"--model_dir={tmp_path}"]
    detection_coco.main(detection_coco.command_line.parse([*flags, "--image_size=32"]))
    assert "ready for training" in caplog.text and "anchor" not in caplog.text.lower()


def test_the_anchors_that_are_measured_are_those_that_are_trained():
    for name in "RetinaNet", "FasterRCNN":
        model = detectors.detector(name)
        maps = model._maps(model._features(np.zeros((1, 64, 96, 3), "f4"), training=False))
        head = model.head if name == "RetinaNet" else model.proposal_head
        trained = np.concatenate([each.anchors[0] for each in model.anchors.run(head, maps)])
        assert sorted(model.anchor_boxes((64, 96)).numpy().tolist()) == sorted(trained.tolist())
