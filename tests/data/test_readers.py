import shutil

import numpy as np
import pytest

from tests.support.layouts import write_sbd
from zoo import data
from zoo.config.sections.data import SegmentationData
from zoo.data.readers.masks.decoder import read_mask
from zoo.data.writers.masks import write_mask
from zoo.errors import UserError


def open_folder(folder, **settings):
    return data.open_dataset(SegmentationData(dir=folder, **settings))


@pytest.mark.parametrize(
    "level", ["", "VOCdevkit", "VOCdevkit/VOC2007", "VOCdevkit/VOC2007/JPEGImages"]
)
def test_real_voc_from_any_level(voc2007, level):
    dataset = open_folder(voc2007 / level)
    assert (len(dataset.train), len(dataset.val), dataset.class_names[15]) == (209, 213, "person")
    sample = next(record for record in dataset.train if record.name == "000032").read()
    assert sample["image"].shape == (281, 500, 3)
    assert set(np.unique(sample["mask"])) == {0, 1, 15, 255}


@pytest.mark.parametrize("level", ["", "benchmark_RELEASE", "benchmark_RELEASE/dataset"])
def test_sbd_from_any_level(tmp_path, level):
    masks = write_sbd(tmp_path / "benchmark_RELEASE" / "dataset", train=["a", "b"], val=["c"])
    dataset = open_folder(tmp_path / level)
    assert [record.name for record in dataset.train] == ["a", "b"]
    np.testing.assert_array_equal(dataset.val[0].read()["mask"], masks["c"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lists_as_people_save_them(own_scenes, encoding):
    expected = open_folder(own_scenes)
    (own_scenes / "JPEGImages" / "._scene_0004.jpg").write_text("junk")
    text = "\r\nscene_0004.jpg \r\n\r\n\tscene_0005"
    (own_scenes / "ImageSets/Segmentation/val.txt").write_bytes(text.encode(encoding))
    assert open_folder(own_scenes) == expected


def test_class_names_come_from_the_flag_the_folder_or_the_count(own_scenes):
    assert open_folder(own_scenes).class_names[1] == "balloon"
    assert open_folder(own_scenes, class_names="a, b c").class_names == ["a", "b c"]
    (own_scenes / "class_names.txt").unlink()
    assert open_folder(own_scenes, num_classes=2).class_names == ["class_0", "class_1"]
    with pytest.raises(UserError, match="must all differ"):
        open_folder(own_scenes, class_names="a,a")


def test_several_training_sets(scenes, own_scenes):
    dataset = open_folder(scenes, extra_train=[{"dir": own_scenes, "repeat": 3}])
    assert len(dataset.train) == 16 + 3 * 4
    assert sum(own_scenes in record.image.parents for record in dataset.train) == 12
    (own_scenes / "class_names.txt").write_text("other\nnames")
    with pytest.raises(UserError, match="number their classes alike"):
        open_folder(scenes, extra_train=[{"dir": own_scenes}])


def test_folder_mistakes(own_scenes, tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        open_folder(tmp_path / "absent")
    with pytest.raises(UserError, match="Did you mean val"):
        open_folder(own_scenes, val_split="valid")
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match="Found no data set"):
        open_folder(tmp_path / "empty")
    shutil.copytree(own_scenes, tmp_path / "twin")
    with pytest.raises(UserError, match="several data sets"):
        open_folder(tmp_path)


@pytest.mark.parametrize("largest", [255, 300])
def test_masks_keep_their_ids(tmp_path, largest):
    labels = np.arange(largest + 1).reshape(1, -1)
    write_mask(tmp_path / "mask.png", labels)
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), labels)
