"""`zoo audit` finds the errors that are planted, and changes nothing."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.support import detectors, painted
from tests.support.commands import zoo_command
from zoo import data
from zoo.data.demo.picture_folders import write_figures
from zoo.data.holdout import in_folds
from zoo.data.records import Maps
from zoo.data.writers.masks import write_mask
from zoo.evaluation.auditors.classification import ClassificationAuditor
from zoo.evaluation.auditors.segmentation import SegmentationAuditor
from zoo.labelling.model import LabellingModel


def rows(folder):
    with (folder / "audit.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_each_kind_of_wrong_box_comes_first_with_its_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(LabellingModel, "has_trained_on", lambda _, r: np.zeros(len(r), bool))
    monkeypatch.setattr(painted.PatchFinder, "predicts_instance_masks", False)
    train = painted.labelled(range(40))
    (missing, wrong, loose, doubled, extra), box = (each for _, each in train[:5]), [0, 0, 1, 1]
    del missing[0]
    wrong[0] = wrong[0][0], 1
    loose[0] = np.add(loose[0][0], [0, 0, 14, 14]).tolist(), 0
    doubled.append((np.add(doubled[0][0], box).tolist(), 0))
    extra.append(([2, 92, 30, 96], 2))
    boxes = painted.write_boxes(tmp_path / "boxes", train=train, valid=painted.labelled([50]))
    painted.PatchFinder().save(file := tmp_path / "finder.keras")
    before, command = contents(boxes), ("audit", f"--model={file}", f"--data_dir={boxes}")
    zoo_command(*command, f"--output_dir={tmp_path / 'out'}")

    listed = rows(tmp_path / "out")
    assert list(listed[0]) == ["file", "split", "score", "reason"] and len(listed) == 41
    assert {row["file"]: row["reason"].split("?")[0] for row in listed[:5]} == {
        f"train/train{'x' * number}.png": kind
        for number, kind in enumerate(
            ["Missing box", "Wrong class", "Loose box", "Doubled box", "Extra box"]
        )
    }
    scores = [float(row["score"]) for row in listed]
    assert scores == sorted(scores, reverse=True) and scores[4] > scores[5] == 0
    page = (tmp_path / "out" / "audit.html").read_text(encoding="utf-8")
    assert page.count("<img") == 5 and "red &lt;b&gt;" in page and "red <b>" not in page
    assert contents(boxes) == before

    (tmp_path / "out" / "audit.csv").write_text("my notes")
    for folder, cause in (tmp_path / "out", "has changed"), (boxes / "out", "outside the data"):
        with pytest.raises(SystemExit) as stop:
            zoo_command(*command, f"--output_dir={folder}")
        assert cause in stop.value.__notes__[0]


def test_a_wrong_or_missing_region_outranks_a_shifted_outline(tmp_path):
    truth = np.zeros((100, 100), np.int32)
    truth[10:50, 10:50], truth[60:90, 60:90] = 1, 2
    masks = truth, np.roll(truth, 2, 0), np.where(truth == 2, 1, truth), truth * (truth == 1)
    Image.new("RGB", (100, 100)).save(image := tmp_path / "a.png")
    maps = [Maps("", ("mask",), lambda mask=mask: [mask]) for mask in masks]
    records = [data.Record("a", image, maps=(each,)) for each in maps]
    prediction = {"labels": truth, "percent": np.full_like(truth, 90)}
    auditor = SegmentationAuditor(data.Dataset("", ["background", "cat", "dog"], [], []))
    same, shifted, (wrong,), (missing,) = auditor.suspicions(records, [lambda: prediction] * 4)
    assert same == shifted == [] and min(wrong.score, missing.score) > 0.7
    assert "labelled cat, and looks like dog" in wrong.reason
    np.testing.assert_allclose(missing.place, [0.6, 0.6, 0.9, 0.9])
    assert auditor.draw(records[2], prediction, [wrong]).width > 1000


def test_several_labels_an_image():
    record = data.Record("a", Path(), labels=(0, 1))
    auditor = ClassificationAuditor(data.Dataset("", ["a", "b", "c"], [record], []))
    ((first, second, _),) = auditor.suspicions(
        [record], [lambda: {"probabilities": np.array([0.9, 0.2, 0.95])}]
    )
    assert first.reason.startswith("Missing class? It is not labelled c")
    assert (first.score, second.score) == pytest.approx((0.95, 0.8))


def test_folds_share_out_each_class_and_keep_copies_together(tmp_path):
    random = np.random.default_rng(0)
    records = [data.Record("x" * n, tmp_path / f"{'x' * n}.png", label=n % 2) for n in range(1, 25)]
    for record in records:
        Image.fromarray(random.integers(0, 255, (8, 8), np.uint8)).save(record.image)
    shutil.copy(records[0].image, records[2].image)
    folds = in_folds(records, 3)
    assert sorted(n for fold in folds for n in fold) == list(range(24))
    assert all(np.bincount([records[n].label for n in fold]).tolist() == [4, 4] for fold in folds)
    assert any({0, 2} <= set(fold) for fold in folds)


@pytest.mark.slow
def test_held_out_heads_find_a_wrong_class_that_the_model_has_learnt(tmp_path):
    write_figures(tmp_path / "all" / "train", count=28, side=32)
    for folder in (tmp_path / "all" / "train").iterdir():
        (val := tmp_path / "all" / "val" / folder.name).mkdir(parents=True)
        shutil.move(max(folder.iterdir()), val)
    first, second = sorted((tmp_path / "all" / "train").iterdir())[:2]
    for folder, color in (first, "red"), (second, "blue"):  # Two classes that are easy to tell.
        for path in folder.iterdir():
            Image.blend(Image.open(path), Image.new("RGB", (32, 32), color), 0.8).save(path)
    moved = shutil.move(min(first.iterdir()), second)
    small = {"backbone": detectors.Twig.__name__, "backbone_weights": "none", "image_size": 32}
    run = tmp_path / "run"
    zoo.train("classification", tmp_path / "all", model_dir=run, epochs=1, batch_size=4, **small)

    command = "audit", f"--model={run}", f"--output_dir={tmp_path}/out", "--folds=2", "--steps=30"
    output, listed = zoo_command(*command), rows(tmp_path / "out")
    assert "24 images are judged by heads" in output
    assert "4 images are judged by the model 'run'" in " ".join(output.split())
    assert listed[0]["file"] == Path(moved).relative_to(tmp_path / "all").as_posix()
    assert f"looks like {first.name}" in listed[0]["reason"] and listed[0]["split"] == "train"
    assert "a head learns" not in zoo_command(*command) and rows(tmp_path / "out") == listed


@pytest.mark.slow
@pytest.mark.parametrize("task", ["segmentation", "detection"])
def test_heads_for_masks_and_for_objects_with_masks(task, scenes, tmp_path):
    scenes = shutil.copytree(scenes, tmp_path / "scenes")
    if task == "segmentation":
        write_mask(scenes / "SegmentationClass" / "scene_0003.png", np.ones((40, 56), np.uint8))
    small = {"backbone": "Twig", "backbone_weights": "none", "image_size": 64, "batch_size": 2}
    zoo.train(
        task,
        scenes,
        config="realtime",
        model_dir=tmp_path / "run",
        epochs=1,
        steps_per_epoch=1,
        **small,
    )
    model = f"--model={tmp_path}/run/best.keras", f"--data_dir={scenes}"
    output = zoo_command("audit", *model, f"--output_dir={tmp_path}/out", "--folds=2", "--steps=40")
    assert "23 images are judged by heads" in output and len(rows(tmp_path / "out")) == 23
    assert "<img" in (tmp_path / "out" / "audit.html").read_text()
    assert task == "detection" or rows(tmp_path / "out")[0]["file"] == "JPEGImages/scene_0003.jpg"
