"""`zoo predict`, `eval`, `export` and `models`, on a pretrained name, a file and a run."""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from zoo_recipes import command

import zoo
from tests.support import detectors, layouts, runs
from tests.support.published import DETR, LOGO, PORTRAIT
from tests.support.tensors import liven
from zoo.errors import UserError


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs a command in this process, and returns what it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["zoo", *map(str, arguments)])
        command.main()
        return "".join(capfd.readouterr())

    monkeypatch.chdir(tmp_path)
    return run


def test_predicting_with_a_name(run):
    run("predict", "--model=resnet18_imagenet", f"--input={PORTRAIT}", "--output_dir=out")
    with Path("out/predictions.csv").open() as file:
        assert "bow tie" in next(csv.DictReader(file)).values()


def test_scoring_matches_classes_by_name(run):
    Path("data/val").mkdir(parents=True)
    shutil.copy(PORTRAIT, "data/val/a.jpg")
    boxes = {"People": [0, 41, 512, 558], "cravat": [225, 446, 61, 85]}
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "height": 600, "width": 512}],
        "categories": [{"id": n, "name": name} for n, name in enumerate(boxes, 1)],
        "annotations": [
            {"id": n, "image_id": 1, "category_id": n, "bbox": box}
            for n, box in enumerate(boxes.values(), 1)
        ],
    }
    Path("data/val/_annotations.coco.json").write_text(json.dumps(document))
    flags = f"--model={DETR}", "--data_dir=data", "--image_size=320", "--output_dir=out"
    assert "No match for cravat" in run("eval", *flags)
    assert runs.scores(Path("out"))["ap50"] == pytest.approx(0.5)


@pytest.mark.slow
def test_a_file_needs_no_run_and_a_setting_pairs_its_classes(run):
    root = layouts.write_coco(Path("pets").absolute())
    model = liven(detectors.detector("DETR", class_names=["puppy", "x", "y"], image_size=32))
    model.save("mine.keras")
    flags = "--model=mine.keras", f"--data_dir={root}", "--output_dir=out"
    run("eval", *flags, "--set=evaluation.class_map={dog: puppy, cat: [x, y]}")
    assert list(runs.scores(Path("out"))["per_class"]) == ["cat", "dog"]
    assert len(json.loads(Path("out/coco/boxes.json").read_text())) == 3 * 12
    run("export", "--model=mine.keras", "--output_dir=exported")
    assert list(Path("exported").rglob("saved_model.pb"))


def test_a_run_keeps_its_own_scores(run, scenes, tmp_path):
    runs.train(scenes, tmp_path / "mine", "--epochs=1")
    before = Path("mine/metrics.json").read_text()
    run("eval", "--model=mine", "--output_dir=out")
    assert runs.scores(Path("out"))["mean_iou"] == json.loads(before)["mean_iou"]
    assert Path("mine/metrics.json").read_text() == before
    names = zoo.load("mine").class_names
    swap = f"--set=evaluation.class_map={{{names[0]}: {names[1]}, {names[1]}: {names[0]}}}"
    run("eval", "--model=mine", f"--data_dir={scenes}", "--output_dir=swapped", swap)
    plain, swapped = (
        np.array(json.loads(Path(each, "details.json").read_text())["confusion"])
        for each in ("out", "swapped")
    )
    np.testing.assert_array_equal(swapped, plain[:, [1, 0, 2, 3, 4]])
    assert zoo.load("mine").predict(LOGO)["labels"].shape == (130, 542)

    config = Path("mine/config.yaml")
    config.write_text(config.read_text().replace("imports: []", "imports: [json]"))
    with pytest.raises(UserError, match="trust_code"):
        zoo.load("mine")
    assert zoo.load("mine", trust_code=True).config.model.imports == ["json"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict"], "needs --model"),
        (["predict", f"--model={DETR}"], "needs --input"),
        (["eval", f"--model={DETR}"], "needs --data_dir"),
        (["export", "--model=detr"], DETR),
        (["export", "--model=sam_vit_base"], "zoo label"),
        (["export", f"--model={DETR}", "--checkpoint=last"], "no checkpoints"),
        (
            [
                "export",
                "--model=resnet18_imagenet",
                "--export_format=litert",
                "--set=export.precision=int8",
            ],
            "--input",
        ),
        (["label", "--data_dir=."], "--output_dir"),
    ],
)
def test_a_mistake_is_one_message(arguments, message, run, capfd):
    with pytest.raises(SystemExit) as stop:
        run(*arguments)
    assert stop.value.code and message in f"{stop.value.code}{capfd.readouterr().err}"


def test_the_listing(run):
    listed = run("models")
    assert all(name in listed for name in (DETR, "42.0 AP", "MaskDETR", "ResNet50", "few_labels"))
