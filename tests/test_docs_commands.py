"""Each page's commands run in order, on generated folders with the names that it uses."""

import functools
import re
import shlex
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zoo
from tests.support import layouts, painted, processes
from tests.support.processes import PATIENCE
from tests.support.published import PORTRAIT
from tests.test_docs import PAGES, ROOT, blocks
from zoo.data.demo.dancers import write_dancers
from zoo.data.demo.harbours import write_harbours
from zoo.data.demo.panoptic_folders import write_clips, write_panoptic_scenes
from zoo.data.demo.picture_folders import write_figures, write_pairs
from zoo.data.demo.voc_folder import write_scenes
from zoo.serving.video import video_files

pytestmark = pytest.mark.slow

NEEDS_HARDWARE, TESTED_APART = "devices", "extending"
EARLIER = {
    "counting": ["zoo detection --config=realtime --data_dir=my_boxes --model_dir=runs/mine"],
    "export": ["zoo segmentation --config=realtime --data_dir=many --model_dir=runs/mine"],
    "predict": ["zoo segmentation --data_dir=my_data --model_dir=runs/mine"],
}
SHORT = "--image_size=64", "--batch_size=2", "--epochs=1", "--steps_per_epoch=2"
# An int8 export is kept only if it holds its score, which is mere chance after two steps.
LEARNING = "--image_size=64", "--batch_size=8", "--epochs=1", "--steps_per_epoch=200"
RESULTS = {
    "train_and_eval": "Report: ",
    "train": "last.keras",
    "eval": "Report: ",
    "continuous_eval": "mean_iou",
    "check_data": "ready for training",
    "predict": "Predicted ",
    "export": "Exported to ",
    "benchmark": "benchmark.json",
    "label": "model-labelled",
    "suggest": "suggested.txt",
    "audit": "audit.html",
}


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line.removesuffix("&") for line in lines if re.match("zoo (?!serve)", line)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root, counts = tmp_path_factory.mktemp("folders"), {"train": 4, "val": 2, "size": (64, 80)}
    for name in "my_data", "my_boxes", "VOCdevkit":
        write_scenes(root / name, **counts)
    write_panoptic_scenes(root / "my_coco", **counts)
    write_harbours(root / "my_aerial_photos", **counts)
    write_dancers(root / "my_frames", **counts)
    write_clips(root / "KITTI-STEP", **counts)
    write_figures(root / "photos", count=12, side=64)
    write_figures(root / "sketches", count=2, side=64)
    shutil.copy(PORTRAIT, root / "photo.jpg")
    write_pairs(root / "facades", train=4, val=2, side=64)
    pixels = np.asarray(Image.open(next((root / "sketches").rglob("*.png"))))
    Image.fromarray(np.tile(pixels, (17, 20, 1))).save(root / "map.tif")
    with video_files.writing(root / "street.mp4", Fraction(25)) as append:
        for shift in range(3):
            append(np.roll(np.tile(pixels, (1, 6, 1)), shift, axis=1))
    return root


@pytest.mark.parametrize(
    "page",
    [each for each in PAGES if commands(each) and each.stem not in (NEEDS_HARDWARE, TESTED_APART)],
    ids=lambda page: page.stem,
)
def test_a_pages_commands(page, folders, tmp_path):
    shutil.copytree(folders, tmp_path, dirs_exist_ok=True)
    if page.stem in ("detection", "pretrained"):  # Their `my_coco` has no panoptic maps.
        shutil.rmtree(tmp_path / "my_coco")
        layouts.write_coco(tmp_path / "my_coco")
    if page.stem == "pretrained":  # SAM takes many seconds for each image.
        for name in "photos", "my_boxes":
            shutil.rmtree(tmp_path / name)
        (tmp_path / "photos").mkdir()
        shutil.copy(PORTRAIT, tmp_path / "photos")
        layouts.write_voc_objects(tmp_path / "my_boxes")
    if page.stem == "teaching":  # DETR must find someone.
        (tmp_path / "street.mp4").unlink()
        frames = (np.roll(np.asarray(Image.open(PORTRAIT)), 20 * n, axis=1) for n in range(5))
        painted.write_video(tmp_path / "street.mp4", frames, Fraction(1))
    if page.stem == "export":
        write_scenes(tmp_path / "many", train=64, val=24, size=(64, 80))
    steps = LEARNING if page.stem == "export" else SHORT
    for line in EARLIER.get(page.stem, []) + commands(page):
        _, *arguments = shlex.split(line, comments=True)
        mode = [*re.findall(r"--mode=(\w+)", line), arguments[0]][0]
        mode = mode if mode in RESULTS else "train_and_eval"
        if mode.startswith("train"):
            arguments += (*SHORT[:2], "--minutes=2.5") if "--minutes" in line else steps
        if "--teacher=auto" in line:
            arguments.append("--set=teacher.settings={train.epochs: 1, train.steps_per_epoch: 2}")
        arguments += ["--steps=2"] * (mode == "audit")
        done = subprocess.run(
            [Path(sys.executable).with_name("zoo"), *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        output = done.stdout + done.stderr
        assert done.returncode == 0 and RESULTS[mode] in output, f"{line}\n{output}"
    if page.stem == "getting_started":  # Its last step runs the exported file.
        processes.run("-c", *blocks(page, "py"), cwd=tmp_path)


@pytest.mark.parametrize("page", ["README.md", "docs/predict.md"])
def test_the_short_path_in_python(page, folders, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folders, tmp_path / "folders"))
    short = {"image_size": 64, "batch_size": 2, "epochs": 1, "steps_per_epoch": 2}
    small = {"model_name": "RetinaNet", "backbone": "ResNetMini", "backbone_weights": "none"}
    monkeypatch.setattr(zoo, "train", functools.partial(zoo.train, **short, **small), raising=False)
    exec(blocks(ROOT / page, "py")[0], {})
    assert Path("found.png").is_file() and Path("runs/mine/export/onnx/model.onnx").is_file()
