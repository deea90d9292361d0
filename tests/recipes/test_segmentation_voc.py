"""The recipe as people run it."""

import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from zoo_recipes import segmentation_voc

from tests.support import processes, runs
from zoo.data.writers.masks import write_mask

OFFLINE = """
import runpy, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(f"The recipe reached for {arguments}")

sys.addaudithook(refuse)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def recipe(*flags, **options):
    return processes.run("-c", OFFLINE, processes.RECIPE, *flags, **options)


@pytest.mark.slow(part="learn-segmentation")
def test_the_demo_from_training_to_export(tmp_path):
    output = recipe("--model_name=DeepLabV3", cwd=tmp_path)
    run = tmp_path / "runs" / "segmentation-DeepLabV3-demo"
    scores = runs.scores(run)
    assert scores["mean_iou"] >= 0.7
    assert "generated demo set" in output and str(run / "report.html") in output
    # Progress lines come only after a long silence, so their number depends on the CPU.
    lines = [line for line in output.splitlines() if "  step " not in line]
    assert output.startswith("Devices: ") and len(lines) < 35
    assert {path.name for path in run.iterdir() if path.name[0] != "."} == {
        *("config.yaml", "checkpoints", "best.keras", "best.json", "last.keras", "run.log"),
        *("metrics.json", "training.csv", "tensorboard", "data_report.json", "overlays"),
        *("report.html", "details.json", "per_class.csv", "data_samples.jpg", "timing.json"),
        "data_hashes.npz",
    }
    assert f"{scores['per_class']['balloon']:.3f}" in recipe("--model_name=DeepLabV3", cwd=tmp_path)

    runs.main("--mode=eval", f"--model_dir={run}")
    best = json.loads((run / "best.json").read_text())
    assert runs.scores(run)["per_class"] == pytest.approx(best["per_class"], abs=1e-4)
    runs.main(
        "--mode=eval", f"--model_dir={run}", "--set=inference={scales: [0.75, 1, 1.25], flip: true}"
    )
    assert 0.7 < runs.trial_scores(run)["mean_iou"] != best["mean_iou"]
    runs.main("--mode=eval", f"--model_dir={run}", "--image_size=48", "--checkpoint=last")
    assert runs.trial_scores(run)["mean_iou"] < scores["mean_iou"] - 0.1

    photo = np.asarray(Image.open(run / "overlays" / "scene_0400.png"))[22:150, :192]
    Image.fromarray(photo).save(tmp_path / "photo.png")
    runs.main("--mode=predict", f"--model_dir={run}", f"--input={tmp_path / 'photo.png'}")
    runs.main("--mode=export", f"--model_dir={run}")
    exported = tf.saved_model.load(run / "export" / "saved_model")
    labels = exported.signatures["serving_default"](tf.constant(photo[None]))["labels"][0]
    np.testing.assert_array_equal(labels, Image.open(run / "predictions" / "photo.png"))
    assert len(np.unique(labels)) > 2


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--help", "--model_name"),
        ("--set=train.epoch=3", "Did you mean epochs"),
        ("--data_dir=absent", "absent does not exist"),
    ],
)
def test_flags_are_answered_before_tensorflow_is_imported(flag, message, tmp_path):
    output = processes.run(
        "-X", "importtime", processes.RECIPE, flag, expect=int(flag != "--help"), cwd=tmp_path
    )
    assert message in output
    assert "pydantic" in output and "tensorflow" not in output and "Traceback" not in output
    assert not list(tmp_path.iterdir())


@pytest.mark.slow  # The next test takes the same path to one message.
def test_an_unknown_model_is_one_line(tmp_path):
    output = recipe("--model_name=DeepLab3", expect=1, cwd=tmp_path)
    assert output.startswith("Error: Unknown model 'DeepLab3'. Did you mean DeepLabV3?")
    assert len(output.splitlines()) == 1


@pytest.mark.parametrize(
    "mode", ["train_and_eval", pytest.param("check_data", marks=pytest.mark.slow)]
)
def test_bad_data_stops_the_run_before_any_download_or_step(own_scenes, tmp_path, mode):
    (own_scenes / "JPEGImages" / "scene_0000.jpg").unlink()
    (own_scenes / "JPEGImages" / "scene_0001.jpg").write_text("corrupt")
    write_mask(own_scenes / "SegmentationClass" / "scene_0002.png", np.zeros((5, 5), int))
    write_mask(own_scenes / "SegmentationClass" / "scene_0005.png", np.full((40, 56), 77))
    output = recipe(
        f"--data_dir={own_scenes}", f"--mode={mode}", f"--model_dir={tmp_path / 'run'}", expect=1
    )
    assert output.count("Error: ") == 1 and "Traceback" not in output
    assert all(f"scene_000{number}" in output for number in (0, 1, 2, 5))
    assert len(json.loads((tmp_path / "run" / "data_report.json").read_text())["problems"]) == 4
    assert runs.kept_steps(tmp_path / "run") == []


def test_importing_changes_nothing():
    script = """
import keras
from absl import flags
before = set(flags.FLAGS), keras.config.dtype_policy().name
import sys, zoo_recipes.segmentation_voc
assert (set(flags.FLAGS), keras.config.dtype_policy().name) == before
print(list({"keras_cv", "tensorflow_datasets"} & set(sys.modules)))
"""
    assert processes.run("-c", script).splitlines()[-1] == "[]"


@pytest.mark.slow(part="learn-segmentation")
def test_voc2007_reaches_42(voc2007, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "PATIENCE", 3600)
    flags = (
        "--model_name=DeepLabV3",
        "--backbone=ResNet18",
        "--image_size=256",
        "--batch_size=8",
        "--epochs=10",
    )
    print(
        processes.run(processes.RECIPE, *flags, f"--data_dir={voc2007}", f"--model_dir={tmp_path}")
    )
    assert runs.scores(tmp_path)["mean_iou"] >= 0.42


@pytest.mark.slow(part="learn-segmentation")
def test_few_labels_reaches_68(voc2007, tmp_path):
    flags = ["--config=few_labels", f"--data_dir={voc2007}", f"--model_dir={tmp_path}"]
    _, scores = segmentation_voc.train(segmentation_voc.command_line.parse(flags))
    assert scores["mean_iou"] >= 0.68
