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
    assert any("Anchors cover" in each["message"] for each in report["problems"]) != is_covered
    assert np.std(Image.open(tmp_path / "data_samples.jpg")) > 20
    assert memo.fingerprint(sorted(scenes.rglob("*"))) == before


def test_the_anchors_that_are_measured_are_those_that_are_trained():
    for name in "RetinaNet", "FasterRCNN":
        model = detectors.detector(name)
        maps = model._maps(model._features(np.zeros((1, 64, 96, 3), "f4"), training=False))
        head = model.head if name == "RetinaNet" else model.proposal_head
        trained = np.concatenate([each.anchors[0] for each in model.anchors.run(head, maps)])
        assert sorted(model.anchor_boxes((64, 96)).numpy().tolist()) == sorted(trained.tolist())
