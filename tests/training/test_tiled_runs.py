"""`data.tile_size` reaches training, scoring, the model's file, prediction and export."""

import json

import numpy as np
import pytest
from PIL import Image
from zoo_recipes import detection_coco

import zoo
from tests.support import detectors, runs  # noqa: F401
from zoo.errors import UserError


def test_a_segmenter_is_scored_on_the_labels_that_its_file_predicts_by_tiles(scenes, tmp_path):
    _, scores = runs.train(scenes, tmp_path, "data.tile_size=32", "--epochs=1")
    assert runs.kept_steps(tmp_path)[-1] > 16 // 4  # One pass, over more tiles than images.
    names = (scenes / "ImageSets/Segmentation/val.txt").read_text().split()
    photos = [scenes / "JPEGImages" / f"{name}.jpg" for name in names]
    truth = np.array([Image.open(scenes / "SegmentationClass" / f"{name}.png") for name in names])

    def accuracy(**settings):
        model = zoo.load(tmp_path / "best.keras", settings=settings)
        labels = np.array([result["labels"] for result in model.predict(photos)])
        return np.mean((labels == truth)[truth != 255])

    assert accuracy() == pytest.approx(scores["pixel_accuracy"], abs=1e-6)
    assert accuracy(**{"data.tile_size": None}) != pytest.approx(accuracy(), abs=1e-6)
    with pytest.raises(UserError, match=r"export\.input_size"):  # The size of a tile would not do.
        zoo.load(tmp_path).export("litert")


@pytest.mark.slow
def test_a_detector_learns_from_crops_of_cached_tiles_and_resumes_exactly(scenes, tmp_path):
    def train(folder, *more):
        flags = ["--config=few_labels", "--model_name=DenseMaskDetector", f"--data_dir={scenes}"]
        flags += ["--backbone=Twig", "--backbone_weights=none", "--image_size=64", "--epochs=2"]
        flags += ["--steps_per_epoch=3", "--batch_size=4", "--set=schedule.name=constant"]
        flags += ["--set=data.tile_size=40", "--set=augment.crop_size=32", "--set=cache.views=2"]
        flags += [
            "--set=augment.scales=[0.8, 1.3]",
            "--set=evaluation.max_images=2",
            f"--model_dir={tmp_path / folder}",
        ]
        return detection_coco.train(detection_coco.command_line.parse([*flags, *more]))[1]

    train("whole")
    train("parts", "--epochs=1")
    train("parts")
    runs.assert_same_run(tmp_path / "parts", tmp_path / "whole")
    model, two = zoo.load(tmp_path / "whole" / "last.keras"), {"evaluation.max_images": 2}
    model.evaluate(scenes, output_dir=tmp_path / "eval", settings=two)
    again, first = (next((tmp_path / n).rglob("boxes.json")).read_text() for n in ("eval", "whole"))
    assert json.loads(again) == json.loads(first) != []
    exported = model.export("onnx", output_dir=tmp_path / "export").with_name("model.json")
    assert json.loads(exported.read_text())["tile_size"] == [40, 40]
