import os
import shutil

import numpy as np
from PIL import Image

from zoo import data
from zoo.config.sections.data import SegmentationData
from zoo.data.check import check_dataset
from zoo.data.check import report as checking
from zoo.data.writers.masks import write_mask


def check(folder, **settings):
    return check_dataset(data.open_dataset(SegmentationData(dir=folder, **settings)))


def messages(report, severity):
    return [each["message"] for each in report["problems"] if each["severity"] == severity]


def test_one_pass_lists_every_bad_file(own_scenes):
    images, masks = (
        sorted((own_scenes / each).iterdir()) for each in ("JPEGImages", "SegmentationClass")
    )
    images[0].unlink()
    images[1].write_bytes(images[1].read_bytes()[:900])
    write_mask(masks[2], np.zeros((10, 20), int))
    write_mask(masks[3], np.full((40, 56), 9))
    Image.new("RGB", (56, 40), (1, 2, 3)).save(masks[4])
    masks[5].write_text("<html>")

    causes = [
        "is missing",
        "truncated",
        "20x10 pixels, but its image is 56x40",
        "the label 9",
        "colours",
        "not an image",
    ]
    problems = check(own_scenes)["problems"]
    for problem, path, cause in zip(problems, [*images[:2], *masks[2:]], causes, strict=True):
        assert (problem["severity"], problem["file"]) == ("error", str(path))
        assert str(path) in problem["message"] and cause in problem["message"]


def test_pixels_are_counted_and_an_absent_class_is_only_a_warning(own_scenes):
    for path in (own_scenes / "SegmentationClass").iterdir():
        write_mask(path, np.repeat([0, 0, 1, 255], 560).reshape(40, 56))
    report = check(own_scenes, class_names="ground,thing,rare")
    assert report["splits"]["val"] == {
        "images": 2,
        "classes": {"ground": 2240, "thing": 1120, "rare": 0},
    }
    assert not messages(report, "error")
    assert "class rare" in messages(report, "warning")[0]


def test_black_and_white_masks_do_not_train_in_silence(own_scenes):
    for path in (own_scenes / "SegmentationClass").iterdir():
        write_mask(path, np.repeat([0, 255], 1120).reshape(40, 56))
    assert check(own_scenes, class_names="a,b")["splits"]["val"]["classes"] == {
        "a": 2240,
        "b": 2240,
    }
    assert "mask_format=binary" in messages(check(own_scenes, mask_format="index"), "error")[0]


def test_overlap_is_found_by_name_and_by_content(own_scenes):
    with (own_scenes / "ImageSets/Segmentation/train.txt").open("a") as listing:
        listing.write("scene_0005\n")
    assert any("1 of the 2" in each for each in messages(check(own_scenes), "warning"))
    assert not any(
        "of the 2" in each for each in messages(check(own_scenes, exclude_val=True), "warning")
    )
    shutil.copy(own_scenes / "JPEGImages/scene_0004.jpg", own_scenes / "JPEGImages/scene_0000.jpg")
    assert any("2 of the 2" in each for each in messages(check(own_scenes), "warning"))


def test_a_passed_check_is_cached_until_a_file_or_a_setting_changes(own_scenes, monkeypatch):
    checked = []
    monkeypatch.setattr(
        checking, "check_dataset", lambda each: checked.append(1) or check_dataset(each)
    )

    def cached(settings="same"):
        return checking.cached_check(data.open_dataset(SegmentationData(dir=own_scenes)), settings)

    assert cached() == cached() == check(own_scenes) and len(checked) == 1
    cached("other")
    assert len(checked) == 2
    path = own_scenes / "JPEGImages/scene_0000.jpg"
    before = path.stat()
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "not an image" in messages(cached(), "error")[0]


def test_images_that_use_little_of_16_bits_are_warned_of(own_scenes):
    Image.fromarray(np.full((40, 56), 4000, np.uint16)).save(
        own_scenes / "JPEGImages/scene_0000.jpg", "PNG"
    )
    assert "nearly black" in messages(check(own_scenes), "warning")[-1]
