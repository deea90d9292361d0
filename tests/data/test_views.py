"""Tiles and shrunk images carry their labels with them."""

import numpy as np
import pytest
from PIL import Image

from zoo import data
from zoo.data import views
from zoo.ops.image.tiles import Tiling


def scene(folder, boxes, size=(100, 160)):
    image = np.zeros((*size, 3), np.uint8)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    Image.fromarray(image).save(folder / "a.png")
    objects = data.Objects.of("a", [data.Entry("", box, 0) for box in boxes])
    return data.Dataset("", ["a"], [data.Record("a", folder / "a.png", objects=objects)], [])


def test_a_tiles_boxes_are_on_its_objects_and_most_empty_tiles_are_left_out(tmp_path):
    dataset = scene(tmp_path, [(4, 6, 14, 20), (30, 40, 50, 48)])
    samples = [tile.read() for tile in views.in_tiles(dataset, Tiling((40, 40))).train]
    is_used = [sample["image"].any() for sample in samples]
    assert sum(is_used) == 3 and len(samples) == 6  # Of 3 x 5.
    for sample in samples:
        painted = np.zeros((40, 40), bool)
        for left, top, right, bottom in sample["boxes"].astype(int):
            painted[top:bottom, left:right] = True
        np.testing.assert_equal(sample["image"][..., 0] == 255, painted)


def test_a_sliver_is_no_object_but_a_part_of_a_huge_one_is(tmp_path):
    dataset = scene(tmp_path, [(36, 0, 56, 10), (0, 20, 160, 30)])
    first = views.in_tiles(dataset, Tiling((40, 40))).train[0]
    assert first.read()["boxes"].tolist() == [[0, 20, 40, 30]]


def test_a_small_images_mask_is_void_in_the_padding(tmp_path):
    Image.new("RGB", (30, 20)).save(tmp_path / "a.png")
    Image.new("L", (30, 20), 1).save(tmp_path / "mask.png")
    record = data.Record("a", tmp_path / "a.png", tmp_path / "mask.png")
    dataset = data.Dataset("", ["a", "b"], [record], [], ignore_label=9)
    (tile,) = views.in_tiles(dataset, Tiling((40, 40))).train
    expected = np.pad(np.ones((20, 30)), [(0, 20), (0, 10)], constant_values=9)
    np.testing.assert_equal(tile.read()["mask"], expected)


@pytest.mark.parametrize("memory", [10**9, 100], ids=["in memory", "on disk"])
def test_an_image_is_shrunk_as_pillow_would_and_decoded_once(memory, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "_MEMORY_BYTES", memory)
    monkeypatch.setattr(views, "_SPARE_DISK_BYTES", 0)
    records = scene(tmp_path, [(8, 12, 30, 41)]).train
    expected = Image.open(tmp_path / "a.png").resize((40, 25), Image.Resampling.BILINEAR)
    (small,), (same,) = (data.shrunk(records, lambda _, s=s: s) for s in [(25, 40), (200, 320)])
    assert same.read()["image"].shape == (100, 160, 3)
    small.read()
    (tmp_path / "a.png").unlink()
    np.testing.assert_allclose(small.read()["image"], np.int32(expected), atol=1)
    assert small.read()["boxes"].tolist() == [[2, 3, 7.5, 10.25]]
