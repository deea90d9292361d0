"""The manual's example for each task's export answers as Python does."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.support import detectors, gans, panoptic
from tests.support.runs import Sprout, Stump
from tests.support.tensors import liven
from tests.test_docs import ROOT, blocks
from zoo import models
from zoo.data.demo.scenes import Scene

pytestmark = pytest.mark.slow

SHARED, *EXAMPLES = blocks(ROOT / "docs/export.md", "py")
IMAGE = Scene(3, 64, 96).frame().image


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Exports the models under their names, and runs the example that uses them."""

    def run(format, **named):
        loaded = []
        for name, model in named.items():
            model.save(f"{name}.keras")
            loaded.append(zoo.load(f"{name}.keras"))
            loaded[-1].export(format, output_dir=f"runs/{name}/export")
            facts = json.loads(next(Path("runs", name).rglob("model.json")).read_text())
            assert facts["conventions"] and facts.keys() >= {"thresholds", "class_names"}
        examples = [each for each in EXAMPLES if f"runs/{name}" in each]
        exec("".join([SHARED, *examples]), names := {})
        return names, *loaded

    monkeypatch.setitem(sys.modules, "openvino_telemetry", None)  # It would contact its makers.
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("photo.jpg", "PNG")
    return run


def test_classification_and_segmentation(run):
    found, classifier, segmenter = run(
        "onnx",
        classification=liven(models.Classifier(3, Stump(), image_size=32)),
        segmentation=liven(Sprout(3, Stump(), image_size=32)),
    )
    assert found["name"] == classifier.predict(IMAGE).names[0]
    assert np.mean(found["labels"][0] == segmenter.predict(IMAGE)["labels"]) > 0.999


def test_detection(run):
    model = liven(detectors.detector("RetinaNet", image_size=64, category_ids=[90, 0, 7]))
    scores = model.detect(IMAGE[None])["scores"][0].numpy()
    model.thresholds = models.Thresholds(float(scores[9:11].mean()), [None, None, 1.0])
    found, detector = run("onnx", detection=model)
    expected = detector.predict(IMAGE)
    assert 0 < len(expected.names) == found["count"] <= 10
    np.testing.assert_allclose(
        found["best_scores"][: found["count"]], expected["scores"], atol=0.02
    )
    for key, each in expected.items():
        np.testing.assert_allclose(found[key], each, atol=1e-3)


def test_gans(run):
    found, translator, sampler = run(
        "onnx", translator=liven(gans.model("Pix2Pix")), sampler=liven(gans.model("DCGAN"))
    )
    np.testing.assert_allclose(found["translated"][0], translator.predict(IMAGE)["images"], atol=1)
    expected = sampler.model.generate(found["noise"].astype("float32")).numpy()
    np.testing.assert_allclose(found["samples"], expected.astype(int), atol=1)


def test_panoptic_and_video(run):
    names = {"panoptic": "PanopticDeepLab", "video": "MotionDeepLab"}
    built = {
        task: panoptic.make_eager_to_find_things(panoptic.model(name, image_size=64))
        for task, name in names.items()
    }
    found, segmenter, tracker = run("saved_model", **built)
    assert np.any(found["instances"])
    np.testing.assert_array_equal(found["instances"][0], segmenter.predict(IMAGE)["instances"])
    last = tracker.predict([IMAGE] * 3)[-1]
    np.testing.assert_array_equal(found["found"]["instances"], last["instances"])
