"""The recipes of oriented boxes and of keypoints, as people run them."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import zoo
from benchmarks.auto import JOBS
from tests.ops.test_oriented import polygon, true_iou
from tests.support import painted, processes, runs
from tests.support.commands import zoo_command
from zoo import data
from zoo.config.tasks.keypoints import KeypointData
from zoo.config.tasks.oriented import OrientedData
from zoo.data.demo.dancers import write_dancers
from zoo.data.demo.harbours import write_harbours
from zoo.errors import UserError

SCRIPTS = {"oriented": "oriented_dota.py", "keypoints": "keypoints_coco.py"}
SMALL = (
    *("--backbone=Twig", "--backbone_weights=none", "--model_kwargs={'filters': 8}"),
    *("--image_size=64x96", "--batch_size=2", "--epochs=1", "--steps_per_epoch=3"),
    *("--set=schedule.warmup_steps=0", "--set=data.max_objects=6"),
)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root, counts = tmp_path_factory.mktemp("folders"), {"train": 4, "val": 2, "size": (64, 96)}
    write_harbours(root / "oriented", **counts)
    write_dancers(root / "keypoints", **counts)
    return root


def trained(task, folders, run, *more):
    zoo_command(task, f"--data_dir={folders / task}", f"--model_dir={run}", *SMALL, *more)
    return run


def first_image(root):
    return min((root / "val").rglob("*.jpg"))


def test_oriented_boxes_from_a_folder_to_labels_that_read_back(folders, tmp_path):
    run = trained("oriented", folders, tmp_path / "run")
    assert {"ap", "ap50", "median_angle_error"} < runs.scores(run).keys()
    assert "angle_error" in (run / "report.html").read_text()

    model, image = zoo.load(run / "best.keras", threshold=0), first_image(folders / "oriented")
    result = model.predict(image)
    assert result["oriented_boxes"].shape == (6, 5) and result["corners"].shape == (6, 4, 2)
    for box, corners in zip(result["oriented_boxes"], result["corners"], strict=True):
        np.testing.assert_allclose(
            np.roll(polygon(box).exterior.coords[:4], 1, 0), corners, atol=0.01
        )
    assert np.any(np.asarray(result.plot()) != result.image)

    for format in "dota", "yolo":
        folder = model.save_predictions(image, tmp_path / format, label_format=format)
        dataset = data.open_dataset(OrientedData(dir=folder / "dataset", val_split="train"))
        objects = dataset.train[0].objects
        assert [dataset.class_names[label] for label in objects.classes] == result.names
        assert (
            true_iou(objects.fields["oriented_boxes"], result["oriented_boxes"]).diagonal().min()
            > 0.995
        )
    rows = json.loads((folder / "detections.json").read_text())
    np.testing.assert_allclose([row["corners"] for row in rows], result["corners"], atol=0.01)
    with pytest.raises(UserError, match="dota or yolo"):
        model.save_predictions(image, tmp_path / "voc", label_format="voc")


def test_keypoints_from_a_folder_to_labels_and_a_videos_table(folders, tmp_path):
    run = trained("keypoints", folders, tmp_path / "run")
    assert {"keypoint_ap", "mean_pixel_error"} < runs.scores(run).keys()
    assert "left_hand" in (run / "report.html").read_text()
    assert len(runs.history(run, "per_keypoint.csv")) == 7

    model, image = zoo.load(run / "best.keras", threshold=0), first_image(folders / "keypoints")
    # It becomes sure of all keypoints but the last.
    model.model.head.get_layer("heatmaps_P3").bias.assign([3.0] * 6 + [-20])
    result, names = model.predict(image), model.keypoint_names
    assert result["keypoints"].shape[1:] == (7, 3) and names[:2] == ["hip", "neck"]
    is_sure = result["keypoints"][..., 2] >= 0.1
    assert is_sure.any() and not is_sure[:, -1].any()
    assert np.any(np.asarray(result.plot()) != result.image)

    for format in "coco", "yolo":
        folder = model.save_predictions(image, tmp_path / format, label_format=format)
        dataset = data.open_dataset(KeypointData(dir=folder / "dataset", val_split="train"))
        keypoints = dataset.train[0].objects.fields["keypoints"]
        assert list(dataset.skeleton.names) == names
        assert dataset.skeleton.flip_indices == [0, 1, 2, 4, 3, 6, 5]
        np.testing.assert_equal(keypoints[..., 2], 2 * is_sure)
        np.testing.assert_allclose(
            keypoints[is_sure, :2], result["keypoints"][is_sure, :2], atol=0.01
        )

    video = painted.write_video(tmp_path / "dance.mp4", [result.image] * 4)
    last = list(model.predict(video))[-1]
    for is_single, headings in (False, 4), (True, 3):
        model.model.has_one_subject = is_single
        with (
            model.save_predictions(video, tmp_path / "video") / "dance_keypoints.csv"
        ).open() as file:
            rows = list(csv.reader(file))
        titles = ["scorer", *["individuals"] * (not is_single), "bodyparts", "coords", *"0123"]
        assert [row[0] for row in rows] == titles
        assert rows[headings - 1][1:4] == ["x", "y", "likelihood"]
        assert rows[headings - 2][1:22:3] == names
        start = 1 if is_single else rows[1].index(f"track_{last['ids'][0]}")
        np.testing.assert_allclose(
            np.float32(rows[-1][start : start + 21]), last["keypoints"][0].ravel(), atol=1e-3
        )


def test_mirroring_is_refused_where_the_sides_are_not_known(folders, tmp_path):
    flags = "--set=data.keypoint_names=[a, b, c, d, e, f, g]", "--set=augment.flip=true"
    with pytest.raises(SystemExit) as stop:
        trained("keypoints", folders, tmp_path, *flags)
    assert "data.flip_pairs" in stop.value.__notes__[0]


def test_another_tasks_model_is_refused(scenes, tmp_path):
    with pytest.raises(SystemExit) as stop:
        flags = f"--data_dir={scenes}", f"--model_dir={tmp_path}", "--model_name=OrientedDetector"
        zoo_command("detection", *flags, *SMALL)
    assert "zoo oriented" in stop.value.__notes__[0]


@pytest.mark.slow
@pytest.mark.parametrize("task", SCRIPTS)
def test_a_run_by_tiles_and_mosaics_resumes_exactly(task, folders, tmp_path):
    more = "--epochs=2", "--set=augment.mosaic=1", "--set=data.tile_size=48", "--image_size=64"
    whole = trained(task, folders, tmp_path / "whole", *more)
    cut = shutil.copytree(whole, tmp_path / "cut")
    (cut / "checkpoints" / "step_00000006.npz").unlink()
    trained(task, folders, cut, *more)
    assert "Resuming from step 3" in (cut / "run.log").read_text()
    runs.assert_same_run(cut, whole)


def command(task, *flags, model_dir, monkeypatch):
    monkeypatch.setattr(processes, "PATIENCE", 3600)
    print(
        processes.run(
            processes.ROOT / "recipes" / SCRIPTS[task], *flags, f"--model_dir={model_dir}"
        )
    )
    return json.loads((model_dir / "best.json").read_text())


def assert_exports_keep_the_score(run, score):
    zoo_command("benchmark", f"--model={run}", f"--output_dir={run / 'measured'}")
    rows = json.loads((run / "measured/benchmark.json").read_text())
    assert len(rows) == 6
    for row in rows:
        assert row["score"] == pytest.approx(
            score, abs=0.08 if row["precision"] == "int8" else 0.01
        )


@pytest.mark.slow(part="learn-oriented")
def test_the_oriented_demo_learns_thin_objects_and_finds_them_by_tiles(tmp_path, monkeypatch):
    run = tmp_path / "run"
    scores = command("oriented", model_dir=run, monkeypatch=monkeypatch)
    assert scores["ap"] >= 0.75 and scores["angle_error_per_class"]["barge"] < 1.5
    assert_exports_keep_the_score(run, scores["ap"])

    records = data.open_dataset(OrientedData(dataset="demo"), train=False).val[:9]
    rows = [np.hstack([each.read_image() for each in records[n : n + 3]]) for n in (0, 3, 6)]
    Image.fromarray(np.vstack(rows)).save(tmp_path / "large.png")
    truth = [
        box + np.array([192 * (n % 3), 128 * (n // 3), 0, 0, 0])
        for n, record in enumerate(records)
        for box in record.objects.fields["oriented_boxes"]
    ]
    tiled = zoo.load(run, settings={"prediction.tile_size": "128x192"})
    found = tiled.predict(tmp_path / "large.png")["oriented_boxes"]
    assert np.mean(true_iou(truth, found).max(axis=1) > 0.5) > 0.9 and len(found) < 1.15 * len(
        truth
    )


@pytest.mark.slow(part="learn-keypoints")
def test_the_keypoint_demo(tmp_path, monkeypatch):
    scores = command("keypoints", model_dir=tmp_path, monkeypatch=monkeypatch)
    assert scores["keypoint_ap"] >= 0.8
    assert_exports_keep_the_score(tmp_path, scores["keypoint_ap"])


@pytest.mark.slow(part="learn-oriented")
def test_auto_on_hit_uav(real_data, tmp_path, monkeypatch):
    flags = "--config=auto", f"--data_dir={real_data('hit_uav')}"
    command("oriented", *flags, model_dir=tmp_path, monkeypatch=monkeypatch)
    curves = json.loads((tmp_path / "details.json").read_text())["precision"]
    upright = {"Car": 0.921, "Person": 0.791, "Bicycle": 0.695}  # The AP50 of `zoo detection`.
    assert all(np.mean(curves[name]) >= 0.9 * ap50 for name, ap50 in upright.items())


@pytest.mark.slow(part="learn-keypoints")
def test_auto_on_mirror_mouse(real_data, tmp_path, monkeypatch):
    JOBS["mirror_mouse"].prepare(real_data("mirror_mouse"), tmp_path / "mouse")
    flags = "--config=auto", f"--data_dir={tmp_path / 'mouse'}"
    scores = command("keypoints", *flags, model_dir=tmp_path / "run", monkeypatch=monkeypatch)
    assert scores["mean_pixel_error"] <= 7 and scores["median_pixel_error"] <= 4
