"""Class folders and CSV files of labels, and the transforms for them."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from zoo import data
from zoo.config.tasks.classification import ClassificationData
from zoo.data import transforms
from zoo.data.check import check_dataset
from zoo.errors import UserError

PETS = {"a.png": ["cat"], "b.png": ["hot dog"], "c.png": ["cat"]}
TAGS = {"a.png": ["cat", "dog"], "b.png": ["dog"], "c.png": []}


def write_images(root, *names):
    for level, name in enumerate(names, 20):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (level,) * 3).save(root / name)


def opened(root, **settings):
    return data.open_dataset(ClassificationData(dir=root, **settings))


def labels(dataset, records=None):
    return {
        record.image.name: [dataset.class_names[each] for each in record.image_labels]
        for record in records or dataset.train
    }


def warnings_of(dataset):
    return " ".join(each["message"] for each in check_dataset(dataset)["problems"])


@pytest.mark.parametrize(
    ("train", "val"), [("train", "valid"), ("seg_train/seg_train", "seg_val"), ("x/Train", "x/val")]
)
def test_split_folders(train, val, tmp_path):
    write_images(tmp_path, f"{train}/bus/a.png", f"{train}/train/x/b.png", f"{val}/train/c.png")
    dataset = opened(tmp_path)
    assert labels(dataset) == {"a.png": ["bus"], "b.png": ["train"]}
    assert labels(dataset, dataset.val) == {"c.png": ["train"]}
    assert "No val image has the class bus" in warnings_of(dataset)


def test_folders_without_splits_hold_images_out_and_say_what_is_unused(tmp_path):
    write_images(
        tmp_path, "loose.png", *(f"{c}/{n}.png" for c in ("bus", "train") for n in range(30))
    )
    (tmp_path / "tram").mkdir()
    dataset = opened(tmp_path)
    train, val = ({each.image for each in split} for split in (dataset.train, dataset.val))
    assert dataset.class_names == ["bus", "train"]
    assert len(train | val) == len(train) + len(val) == 60 and 5 < len(val) < 20
    assert "loose.png" in (said := warnings_of(dataset)) and "tram" in said


def test_every_small_class_is_validated_and_may_be_called_valid(tmp_path, caplog):
    write_images(tmp_path, *(f"{c}/{n}.png" for c in ("valid", *"abcdef") for n in range(2)))
    dataset = opened(tmp_path)
    for split in dataset.train, dataset.val:
        assert sorted(each.label for each in split) == list(range(7))
    assert "not used" not in caplog.text


def test_no_folder_is_dropped_in_silence(tmp_path):
    write_images(tmp_path, "train/steam/a.png", "train/diesel/b.png", "bus/c.png")
    assert "no split are not used (1)" in warnings_of(opened(tmp_path))
    write_images(tmp_path, "car/d.png")
    with pytest.raises(UserError, match="may be a split, or a class like bus, car"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("file,photographer\na.png,Ann\nb.png,Bob", "from the column 'photographer'"),
        ("file,label\na.png,cat\nb.png,dog\na.png,dog", "several labels (cat/a.png)"),
    ],
)
def test_what_a_table_decides_is_said(text, warning, tmp_path):
    write_images(tmp_path, "cat/a.png", "dog/b.png")
    (tmp_path / "metadata.csv").write_text(text)
    assert warning in warnings_of(opened(tmp_path, val_split="train"))


def test_a_trained_models_classes_go_by_name(tmp_path):
    def scored():
        config = ClassificationData(dir=tmp_path, val_split="all")
        return data.open_dataset(config, train=False, categories={"1": 0, "2": 1, "3": 2}).val

    write_images(tmp_path, "2/a.png")
    assert [each.label for each in scored()] == [1]
    write_images(tmp_path, "0/a.png", "1/a.png")
    with pytest.raises(UserError, match="has the labels 0"):
        scored()


def test_a_validation_image_that_is_trained_on_is_found(tmp_path):
    write_images(tmp_path, "train/cat/a.png", "train/dog/b.png")
    write_images(tmp_path, "val/cat/copy.png")
    assert "1 of the 1 validation images is in the training split" in warnings_of(opened(tmp_path))


def test_another_tasks_data_is_refused(own_scenes):
    with pytest.raises(UserError, match="masks or boxes"):
        opened(own_scenes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("file,label\na.png,cat\nb.png,hot dog\nc.png,cat\n", PETS),
        ("a.png\tcat\nb.png\thot dog\nc.png\tcat", PETS),
        ("sep=;\r\nMy pets;\r\n\r\nCLASS;Id\r\ncat;a\r\n;\r\nhot\xa0dog ;B\r\ncat;c\r\n", PETS),
        (",path,breed\n0,C:\\images\\a.png,cat\n1,images/b.png,hot dog\n2,./c.PNG,cat", PETS),
        ("file,labels\na.png,cat|dog\nb.png,dog\nc.png,\n", TAGS),
        ('file,labels\na.png,"cat, dog"\nb.png,dog\nc.png,\n', TAGS),
        ("file,label\na.png,cat\nb.png,dog\na.png,dog\nc.png,\n", TAGS),
        ("filename, cat, dog\na.png, 1, 1.0\nb.png, 0, 1\nc.png, 0, 0\n", TAGS),
        (
            'file,label\na.png,"tench, Tinca"\nb.png,2.0\nc.png,2',
            {"a.png": ["tench, Tinca"], "b.png": ["2"], "c.png": ["2"]},
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_table_as_people_save_it(text, expected, encoding, tmp_path):
    write_images(tmp_path / "images", *expected)
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    dataset = opened(tmp_path, val_split="train")
    assert labels(dataset) == expected
    assert dataset.multi_label == (expected is TAGS)


@pytest.mark.parametrize("in_one_file", [True, False])
def test_a_tables_splits_and_numbered_classes(in_one_file, tmp_path):
    write_images(tmp_path, "train/a.png", "train/b.png", "val/a.png")
    if in_one_file:
        (tmp_path / "all.csv").write_text("id,y,split\na,1,train\nb,0,Train\na,0,val")
    else:
        (tmp_path / "train_labels.csv").write_text("id,y\na,1\nb,0")
        (tmp_path / "val.csv").write_text("id,y\na,0")
    dataset = opened(tmp_path, class_names="no,yes")
    assert labels(dataset) == {"a.png": ["yes"], "b.png": ["no"]}
    assert [(each.image, each.label) for each in dataset.val] == [(tmp_path / "val/a.png", 0)]


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        ("file,tags\na.png,cat dog\nb.png,dog", "one label or several", {"label_separator": " "}),
        (
            "file,age,kind\na.png,3,cat\nb.png,4,dog",
            "none is called label",
            {"label_column": "Kind"},
        ),
    ],
)
def test_an_ambiguous_table_names_its_setting(text, message, remedy, tmp_path):
    write_images(tmp_path, "a.png", "b.png")
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(UserError, match=f"{message}.*data.{next(iter(remedy))}"):
        opened(tmp_path, val_split="train")
    assert opened(tmp_path, val_split="train", **remedy).class_names == ["cat", "dog"]


@pytest.mark.parametrize("row", ["a.png,N/A,1", ",N/A,\na.png,1,1", ",N/A,-\na.png,1,1"])
def test_a_cell_that_is_neither_0_nor_1_is_named(row, tmp_path):
    write_images(tmp_path, "a.png", "b.png")
    (tmp_path / "labels.csv").write_text(f"image,cat,dog\n{row}\nb.png,0,1")
    with pytest.raises(UserError, match="line 2 has 'N/A' for cat"):
        opened(tmp_path, val_split="train")


def test_the_check_names_each_row_that_cannot_be_used(tmp_path):
    write_images(tmp_path, "a.png", "b.png", "c.png", "unlisted.png")
    (tmp_path / "labels.csv").write_text("id,label\ngone,cat\na,cat\nb,dog\nc,")
    said = warnings_of(opened(tmp_path, val_split="train"))
    assert (
        "line 2: the image 'gone'" in said and "c.png has no label" in said and "unlisted" in said
    )


@pytest.mark.parametrize(("mixup", "cutmix"), [(0.4, 0), (0, 1), (0.2, 1)])
def test_a_mixed_label_is_the_share_of_its_pixels(mixup, cutmix):
    ids = np.arange(200) % 2
    samples = {
        "image": np.ones((200, 9, 12, 3), np.float32) * 255 * ids[:, None, None, None].astype("f4"),
        "label": ids,
        "seed": np.stack([0 * ids, np.arange(200)], axis=1),
    }
    stream = tf.data.Dataset.from_tensor_slices(samples).map(lambda s: transforms.one_hot(s, 2))
    mixed, again = (
        next(each.apply(transforms.mixing(mixup, cutmix)).batch(200).as_numpy_iterator())
        for each in (stream, stream.skip(100))
    )
    np.testing.assert_allclose(
        mixed["label"][:, 1], mixed["image"].mean((1, 2, 3)) / 255, atol=1e-4
    )
    np.testing.assert_allclose(mixed["label"].sum(1), 1, atol=1e-6)
    assert mixed["label"][::2, 1].std() > 0.1
    assert np.isin(mixed["image"], (0, 255)).all() == (mixup == 0)
    np.testing.assert_array_equal(again["image"], mixed["image"][100:])


def test_a_random_resized_crop_has_the_area_and_shape_that_are_asked_for():
    image = np.stack([*np.mgrid[:200, :200], np.zeros((200, 200))], axis=-1).astype(np.uint8)
    corners = set()
    for seed in range(20):
        sample = {"image": tf.constant(image), "seed": tf.constant([0, seed])}
        crop = transforms.random_resized_crop(sample, (200, 200), (0.2, 0.3), (1.5, 2))["image"]
        height, width, _ = np.ptp(crop, (0, 1)) + 1
        assert 0.19 < height * width / 200**2 < 0.31 and 1.45 < width / height < 2.05
        corners.add(tuple(crop[0, 0].numpy()))
    assert len(corners) > 15


def test_rand_augment_follows_the_seed_alone():
    image = tf.constant(np.random.default_rng(0).integers(0, 200, (16, 24, 3), np.uint8))

    def views():
        transform = transforms.rand_augment(0.5, geometric=True)
        samples = ({"image": image, "seed": tf.constant([1, seed])} for seed in range(30))
        return [transform(each)["image"].numpy().tobytes() for each in samples]

    assert views() == views() and len(set(views())) > 20
