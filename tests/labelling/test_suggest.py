"""`zoo suggest` picks typical, varied and uncertain images, and keeps the user's work."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import painted
from tests.support.commands import zoo_command
from zoo import models
from zoo.labelling.selection import most_useful


def clusters(*sizes):
    """Unit vectors around one axis for each cluster. Its first is the axis itself."""
    owners, random = np.repeat(range(len(sizes)), sizes), np.random.default_rng(0)
    noise = random.normal(0, 0.05, (len(owners), 32)) * (np.diff(owners, prepend=-1) == 0)[:, None]
    vectors = np.eye(32)[owners] + noise
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), owners


def test_it_takes_the_middle_of_each_cluster_from_the_largest_down_and_no_outlier():
    vectors, owners = clusters(10, 30, 1, 20)
    assert most_useful(vectors, vectors[:0], np.ones(61), 3) == [10, 41, 0]
    assert owners[most_useful(vectors, vectors[10:11], np.ones(61), 2)].tolist() == [3, 0]
    assert most_useful(vectors, vectors[:0], np.where(owners == 0, 1, 0.1), 1) == [0]
    assert sorted(most_useful(vectors, vectors[:0], np.ones(61), 100)) == list(range(61))


def test_frames_are_saved_and_a_model_adds_its_doubts_and_drafts(tmp_path):
    scores = [(0.9, 0.9, 0.9)] * 5 + [(0.9, 0.4, 0.4)]
    images = [painted.patches(seed, own)[0] for seed, own in enumerate(scores)]
    (photos := tmp_path / "photos").mkdir()
    for number, image in enumerate(images[3:]):
        Image.fromarray(image).save(photos / f"{'ab'[number % 2] * (number + 1)}.png")
    video = painted.write_video(tmp_path / "clip.mp4", images[:3], Fraction(1))
    finder = painted.PatchFinder()
    finder.thresholds = models.Thresholds(0.4)
    finder.save(tmp_path / "finder.keras")
    command = "suggest", f"--input={photos}", f"--input={video}", f"--output_dir={tmp_path}/out"

    assert "only 6 different" in zoo_command(*command, "--count=9")
    listed = list(map(Path, (tmp_path / "out" / "suggested.txt").read_text().splitlines()))
    assert len(set(listed)) == 6 and all(path.is_file() for path in listed)
    assert {path.parent for path in listed} == {photos, tmp_path / "out" / "images"}

    model = f"--model={tmp_path}/finder.keras", "--label_format=coco", "--count=1"
    assert "Model-labelled" in zoo_command(*command, *model)
    assert (tmp_path / "out" / "suggested.txt").read_text() == f"{photos / 'aaa.png'}\n"
    assert [path.name for path in (tmp_path / "out" / "images").iterdir()] == ["aaa.png"]
    drafts = json.loads(next((tmp_path / "out" / "dataset").rglob("*.json")).read_text())
    assert "Model-labelled" in drafts["info"]["description"] and drafts["annotations"]

    (tmp_path / "out" / "images" / "aaa.json").write_text("my labels")
    with pytest.raises(SystemExit) as stop:
        zoo_command(*command)
    assert "may hold your work" in stop.value.__notes__[0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "needs --input"),
        (["--input={}/gone"], "Check --input"),
        (["--input={}", "--count=0"], "count"),
        (["--input={}", "--label_format=yolo"], "--label_format needs --model"),
        (["--input={}", "--threshold=0.5"], "--threshold needs --model"),
        (["--input={0}", "--output_dir={0}/out"], "outside"),
    ],
)
def test_mistakes(tmp_path, given, message):
    with pytest.raises(SystemExit) as stop:
        zoo_command("suggest", *(each.format(tmp_path) for each in given))
    assert message in stop.value.__notes__[0]


def test_label_points_to_the_ways_of_starting(tmp_path):
    (photos := tmp_path / "my photos").mkdir()
    Image.fromarray(painted.scene()).save(photos / "a.jpg")
    with pytest.raises(SystemExit) as stop:
        zoo_command("label", f"--data_dir={photos}", f"--output_dir={tmp_path}/out")
    message = stop.value.__notes__[0]
    assert f"zoo suggest --input='{photos}'" in message and "Found no data set" not in message
    assert "--teacher=detr_resnet50_coco" in message and "siglip2_base" in message
