"""The detection recipe as people run it."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from pycocotools.coco import COCO
from zoo_recipes import detection_coco

from tests.support import detectors, layouts, processes, runs
from zoo.errors import UserError

RECIPE = processes.ROOT / "recipes" / "detection_coco.py"


def main(*flags):
    detection_coco.main(detection_coco.command_line.parse([str(each) for each in flags]))


def train_small(name, data_dir, model_dir, *more):
    main(
        *(f"--model_name={name}", f"--model_kwargs={detectors.small_arguments(name)}"),
        *("--backbone=Twig", "--backbone_weights=none", "--image_size=32x64", "--batch_size=2"),
        *(f"--data_dir={data_dir}", f"--model_dir={model_dir}", "--steps_per_epoch=3"),
        *("--epochs=2", "--set=schedule.warmup_steps=0", "--set=inference.score_threshold=0"),
        *more,
    )


def command(*flags, model_dir, minutes=10, monkeypatch):
    monkeypatch.setattr(processes, "PATIENCE", 60 * minutes)
    print(processes.run(RECIPE, *flags, f"--model_dir={model_dir}"))
    return runs.scores(model_dir)


def test_from_coco_files_to_predictions_and_an_export(tmp_path, caplog):
    root, run = layouts.write_coco(tmp_path / "pets"), tmp_path / "run"
    train_small("MaskRCNN", root, run)
    scores = runs.scores(run)
    assert {"ap", "ap50", "mask_ap", "mask_ar100"} < scores.keys()
    assert list(scores["per_class"]) == ["cat", "dog"] and len(runs.history(run)) == 2
    truth = COCO(root / "annotations" / "instances_val2017.json")
    for name in "boxes", "masks":
        results = truth.loadRes(str(run / "coco" / f"{name}.json"))
        assert {each["category_id"] for each in results.anns.values()} == {3, 90}

    main("--mode=eval", f"--model_dir={run}", "--checkpoint=last")
    assert runs.trial_scores(run)["ar100"] == scores["ar100"]

    flags = f"--model_dir={run}", "--set=data.max_objects=7", "--set=inference.soft_nms_sigma=0.5"
    flags += ("--threshold=0.05",)
    main("--mode=predict", f"--input={root / 'val2017'}", *flags)
    entries = json.loads((run / "predictions" / "detections.json").read_text())
    assert [each["file_name"] for each in entries] == sorted(["a.png", "b.png", "c.png"] * 7)
    assert (run / "predictions" / "a_overlay.jpg").exists()

    with caplog.at_level("INFO", "zoo"):
        main("--mode=export", "--set=export={input_type: image_bytes, batch_size: 1}", *flags)
    assert "Parameters" in caplog.text and "GFLOPs" in caplog.text and "best.keras" in caplog.text
    exported = tf.saved_model.load(run / "export" / "saved_model")
    answer = exported.signatures["serving_default"](tf.constant([layouts.png(layouts.photo("a"))]))
    np.testing.assert_allclose(
        answer["detection_scores"][0], [e["score"] for e in entries[:7]], 1e-4
    )

    for path in run.glob("*.keras"):
        path.unlink()
    with pytest.raises(UserError, match=r"no best\.keras"):
        main("--mode=export", f"--model_dir={run}")


@pytest.mark.slow  # The shared contracts have a quick test of exact resuming.
def test_a_resumed_run_ends_as_an_unbroken_one(scenes, tmp_path):
    train_small("FasterRCNN", scenes, tmp_path / "whole", "--set=checkpoints.every_steps=4")
    shutil.copytree(tmp_path / "whole", tmp_path / "cut")
    (tmp_path / "cut" / "checkpoints" / "step_00000006.npz").unlink()
    train_small("FasterRCNN", scenes, tmp_path / "cut", "--set=checkpoints.every_steps=4")
    assert "Resuming from step 4" in (tmp_path / "cut" / "run.log").read_text()
    runs.assert_same_run(tmp_path / "cut", tmp_path / "whole")


@pytest.mark.slow  # The segmentation recipe has a quick test of the same path.
def test_bad_labels_are_one_message_before_any_download(tmp_path):
    root = layouts.write_voc_objects(tmp_path / "pets")
    (root / "Annotations" / "a.xml").write_text("<annotation>")
    (root / "JPEGImages" / "b.png").unlink()
    output = processes.run(RECIPE, f"--data_dir={root}", expect=1, cwd=tmp_path)
    assert output.count("Error: ") == 1 and "Traceback" not in output
    assert "a.xml is not valid XML" in output and "b.jpg is missing" in output


@pytest.mark.parametrize("preset", ["demo", "finetune", "coco_1x"])
def test_presets_suit_each_model(preset):
    for name in *detectors.NAMES, "CascadeMaskRCNN":
        config = detection_coco.command_line.parse([f"--config={preset}", f"--model_name={name}"])
        model = detectors.detector(name, image_size=64, **config.model.kwargs | {"filters": 8})
        assert model.get_config().items() >= (config.model.kwargs | {"filters": 8}).items()
        if preset == "coco_1x":
            assert config.optimizer.learning_rate == (0.01 if name == "RetinaNet" else 0.02)


@pytest.mark.slow(part="learn-detection")
@pytest.mark.parametrize("name", [*detectors.NAMES, *detectors.DENSE])
def test_the_demo(name, tmp_path, monkeypatch):
    assert (
        command(f"--model_name={name}", model_dir=tmp_path, monkeypatch=monkeypatch)["ap50"] >= 0.7
    )


@pytest.mark.slow(part="learn-detection")
@pytest.mark.parametrize(("name", "least"), [("RetinaNet", 0.37), ("FasterRCNN", 0.53)])
def test_bccd(name, least, real_data, tmp_path, monkeypatch):
    scores = command(
        *(f"--model_name={name}", f"--data_dir={real_data('bccd')}", "--backbone=ResNet18"),
        *("--image_size=240x320", "--batch_size=4", "--epochs=5"),
        model_dir=tmp_path,
        minutes=60,
        monkeypatch=monkeypatch,
    )
    assert scores["ap"] >= least


@pytest.mark.slow(part="learn-detection")
def test_mask_rcnn_overfits_eight_real_images(voc2007, tmp_path, monkeypatch):
    (source,), root = (voc2007 / "VOCdevkit").iterdir(), tmp_path / "eight"
    (root / "ImageSets" / "Segmentation").mkdir(parents=True)
    for folder in "JPEGImages", "Annotations", "SegmentationObject":
        (root / folder).symlink_to(source / folder)
    names = (source / "ImageSets" / "Segmentation" / "train.txt").read_text().split()[:8]
    (root / "ImageSets" / "Segmentation" / "train.txt").write_text("\n".join(names))
    scores = command(
        *("--model_name=MaskRCNN", f"--data_dir={root}", "--backbone=ResNet18", "--image_size=256"),
        *("--model_kwargs={'filters': 64}", "--learning_rate=1e-3", "--batch_size=2"),
        *("--epochs=1", "--steps_per_epoch=600", "--set=data.val_split=train"),
        "--set=augment={scales: [1, 1], flip: false}",
        model_dir=tmp_path / "run",
        minutes=30,
        monkeypatch=monkeypatch,
    )
    assert scores["mask_ap50"] >= 0.9 and scores["mask_ap"] >= 0.7


@pytest.mark.slow(part="learn-detection")
def test_mask_rcnn_trains_on_real_coco(real_data, tmp_path, monkeypatch):
    scores = command(
        *("--model_name=MaskRCNN", f"--data_dir={real_data('coco_tiny')}", "--backbone=ResNet18"),
        *("--model_kwargs={'filters': 64}", "--image_size=256", "--batch_size=2", "--epochs=4"),
        model_dir=tmp_path,
        minutes=30,
        monkeypatch=monkeypatch,
    )
    first, *_, last = runs.history(tmp_path)
    assert all(float(last[key]) < float(first[key]) for key in ("loss", "rcnn_mask_loss"))
    assert scores["mask_ar100"] > 0
