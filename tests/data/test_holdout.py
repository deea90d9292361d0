"""The fifth that is held out, and what the check says of a split that the user made."""

import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support.folders import mask, photo, save
from zoo import data
from zoo.config.sections.data import DetectionData, SegmentationData
from zoo.config.tasks.classification import ClassificationData
from zoo.data.check import check_dataset

VIDEOS = ["street", "park", "harbour", "bridge", "yard"]


def frame(video, number):
    """A scene of coarse patches, in which a small square moves."""
    pixels = photo(video)[:4, :6].repeat(10, 0).repeat(10, 1)
    pixels[5:9, number : number + 4] = 255
    return pixels


def with_boxes(root, images):
    for name, pixels in images.items():
        save(root / "images" / f"{name}.png", pixels)
        save(root / "labels" / f"{name}.txt", "0 0.5 0.5 0.2 0.2")


def sides(config):
    dataset = data.open_dataset(config)
    return [sorted(record.name for record in part) for part in (dataset.train, dataset.val)]


def pets(root):
    for number in range(24):
        save(root / ["cat", "dog"][number % 2] / f"{number}.png", photo(number))
    return root


def test_copies_stay_together_and_move_no_other_image(tmp_path):
    _, held = sides(ClassificationData(dir=pets(tmp_path)))
    originals = sorted(tmp_path.glob("*/*.png"))
    for number, path in enumerate(originals[::2]):
        shutil.copy(path, tmp_path / ["cat", "dog"][number % 2] / f"a copy {number}.png")
    dataset = data.open_dataset(ClassificationData(dir=tmp_path))
    train, val = ({r.image.read_bytes() for r in part} for part in (dataset.train, dataset.val))
    assert not train & val and {record.label for record in dataset.val} == {0, 1}
    single = {path.relative_to(tmp_path).as_posix() for path in originals[1::2]}
    assert single & {record.name for record in dataset.val} == single & set(held) != set()


def test_jpegs_that_differ_only_in_metadata_are_copies(tmp_path):
    for number in range(20):
        (tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        for name in "", "edited":
            path = tmp_path / "ab"[number % 2] / f"{name}p{number}.jpg"
            Image.fromarray(photo(number)).save(path, comment=name)
    train, val = (
        {n.replace("edited", "") for n in own} for own in sides(ClassificationData(dir=tmp_path))
    )
    assert val and not train & val


@pytest.mark.parametrize(
    ("pattern", "looks_alike"),
    [
        ("{word}_mp4-{n:04}_jpg.rf.{n}", False),
        ("{word}.mp4_{n:04}", False),
        ("clip{v}_frame_{n:06}", False),
        ("{word}/frame{n:04}", False),
        ("vid{v}_{n:04}", False),
        ("{word}_{n:04}", True),
        ("{word}/{n}", True),
    ],
)
def test_the_frames_of_a_video_stay_together(pattern, looks_alike, tmp_path):
    videos = [
        {
            pattern.format(word=word, v=v, n=n): frame(v, n) if looks_alike else photo(10 * v + n)
            for n in range(8)
        }
        for v, word in enumerate(VIDEOS)
    ]
    with_boxes(tmp_path, {name: pixels for video in videos for name, pixels in video.items()})
    _, val = sides(DetectionData(dir=tmp_path))
    assert sorted(len(video.keys() & val) for video in videos) == [0, 0, 0, 0, 8]


@pytest.mark.parametrize(
    ("pattern", "looks_alike"),
    [("IMG_{v}{n:03}", True), ("{word}{n}", True), ("{word}_{n:04}", False)],
)
def test_numbered_photos_go_by_their_names_alone(pattern, looks_alike, tmp_path):
    images = {
        pattern.format(word=word, v=v, n=n): frame(v, n) if looks_alike else photo(10 * v + n)
        for v, word in enumerate(VIDEOS)
        for n in range(6)
    }
    with_boxes(tmp_path, images)
    assert sides(DetectionData(dir=tmp_path)) == sides(DetectionData(dir=tmp_path, split_rules=1))


def test_each_class_is_on_both_sides_unless_it_is_one_video(tmp_path):
    for video, label in enumerate(["cat", "cat", "dog", "dog", "dog", "eel"]):
        for n in range(4):
            save(tmp_path / label / f"v{video}_mp4-{n}.png", frame(video, n))
    train, val = ({name[:6] for name in own} for own in sides(ClassificationData(dir=tmp_path)))
    assert not train & val
    assert {name[:3] for name in train} - {name[:3] for name in val} == {"eel"} and len(val) == 2


def test_where_no_video_can_be_spared_their_ends_are_held_out(tmp_path):
    for video, label in enumerate(["cat", "dog"]):
        for n in range(1, 11):
            save(tmp_path / label / f"frame{n}.png", frame(video, n))
    _, val = sides(ClassificationData(dir=tmp_path))
    assert val == ["cat/frame10.png", "cat/frame9.png", "dog/frame10.png", "dog/frame9.png"]


def test_the_first_rules_hold_out_what_they_always_did(tmp_path):
    """The lists are those of the release that had only these rules."""
    for number in range(24):
        save(tmp_path / "a" / ["cat", "dog"][number % 2] / f"{number}.png", photo(number % 3))
    save(tmp_path / "a/val.txt", "cat/0.png\ndog/1.png")
    _, val = sides(ClassificationData(dir=tmp_path / "a", split_rules=1))
    assert val == ["cat/0.png", "cat/10.png", "cat/8.png", "dog/19.png", "dog/5.png", "dog/7.png"]
    names = [
        f"farm/{split}/vid{v}_{n}" for v, split in enumerate(["train", "val"]) for n in range(9)
    ]
    with_boxes(tmp_path / "b", {name: photo(n) for n, name in enumerate(names)})
    _, val = sides(DetectionData(dir=tmp_path / "b", split_rules=1))
    assert val == ["farm/train/vid0_1", "farm/train/vid0_2", "farm/train/vid0_7", "farm/val/vid1_5"]


def test_the_check_says_what_a_users_split_shares(tmp_path):
    train = {"a": 0, "b_jpg.rf.1": 1, "street_mp4-1": 2, "frame1": 3}
    val = {"copy": 0, "b_jpg.rf.2": 4, "street_mp4-2": 5, "street_mp4-3": 6, "frame1": 7, "c": 8}
    for split, images in ("train", train), ("val", val):
        with_boxes(tmp_path / split, {name: photo(number) for name, number in images.items()})
    report = check_dataset(data.open_dataset(DetectionData(dir=tmp_path)))
    assert [problem["message"].partition(", so")[0] for problem in report["problems"]] == [
        "1 of the 6 validation images is in the training split too (copy and a)",
        "1 of the 6 validation images is augmented from the same original as a training image "
        "(b_jpg.rf.2 and b_jpg.rf.1)",
        "2 of the 6 validation images are from the same video as a training image (street_mp4-2 "
        "and street_mp4-1, street_mp4-3 and street_mp4-1)",
    ]


def test_files_that_differ_are_not_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.data.duplicates._digest", pytest.fail)
    assert all(sides(ClassificationData(dir=pets(tmp_path))))


@pytest.mark.parametrize("settings", [DetectionData, SegmentationData])
def test_the_only_video_of_an_objects_class_is_trained_on(settings, tmp_path):
    def film(video, label):
        for n in range(10):
            save(tmp_path / f"images/{video}_mp4-{n}.png", photo(10 * VIDEOS.index(video) + n))
            if settings is DetectionData:
                save(tmp_path / f"labels/{video}_mp4-{n}.txt", f"{label} 0.5 0.5 0.2 0.2")
            else:
                save(tmp_path / f"masks/{video}_mp4-{n}.png", (mask(n) == 1) * np.uint8(label + 1))

    film("street", 0)
    film("park", 1)
    assert sides(settings(dir=tmp_path))[1] == [
        f"{video}_mp4-{n}" for video in ("park", "street") for n in (8, 9)
    ]
    film("yard", 1)
    train, val = ({name.split("_")[0] for name in own} for own in sides(settings(dir=tmp_path)))
    assert "street" in train and len(val) == 1 and not train & val


@pytest.mark.parametrize("place", "abc")
def test_a_stray_photo_beside_videos_is_not_all_that_is_scored(place, tmp_path):
    names = [f"{place}{video}_mp4-{n}" for video in range(4) for n in range(8)] + ["p", "q", "r"]
    with_boxes(tmp_path, {name: photo(number) for number, name in enumerate(names)})
    assert 8 <= len(sides(DetectionData(dir=tmp_path))[1]) <= 11


def test_the_same_pixels_in_another_format_are_a_copy(tmp_path):
    for number, path in enumerate(sorted(pets(tmp_path).glob("*/*.png"))):
        with Image.open(path) as picture:
            picture.save(path.with_name(f"scan {number}.{['bmp', 'tif'][number % 2]}"))
    for _ in "computed", "cached":
        dataset = data.open_dataset(ClassificationData(dir=tmp_path))
        train, val = (
            {r.read_image().tobytes() for r in own} for own in (dataset.train, dataset.val)
        )
        assert val and not train & val
