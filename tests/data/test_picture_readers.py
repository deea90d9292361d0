import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from zoo import data
from zoo.config.sections.data import GanData
from zoo.config.tasks.classification import ClassificationData
from zoo.data import transforms
from zoo.data.check import check_dataset
from zoo.errors import UserError


def save(root, *names, size=(4, 6)):
    """Each is dark on the left and bright on the right."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8([[10, 200]]).repeat(size[0], 0).repeat(size[1] // 2, 1)).save(
            root / name
        )


def opened(root, pictures="images", **settings):
    return data.open_dataset(GanData(dir=root, **settings), pictures=pictures)


def test_subfolders_are_classes_only_when_asked(tmp_path):
    save(
        tmp_path,
        "train/dog/1.png",
        "train/cat/1.png",
        "train/cat/deep/1.png",
        "test/cat/2.png",
        "test/dog/2.png",
    )
    plain, labelled = opened(tmp_path), opened(tmp_path, conditional=True)
    assert (plain.class_names, plain.train[0].keys, len(plain.val)) == ([], ["image"], 2)
    assert check_dataset(labelled)["splits"]["train"]["classes"] == {"cat": 2, "dog": 1}
    save(tmp_path, "train/stray.png")
    with pytest.raises(UserError, match="subfolder for its class"):
        opened(tmp_path, conditional=True)


@pytest.mark.parametrize(("reverse", "source", "image"), [(False, 10, 200), (True, 200, 10)])
def test_pairs_in_either_direction(reverse, source, image, tmp_path):
    save(tmp_path, "a.png", "b.png", "c.png")
    dataset = opened(tmp_path, "pairs", reverse=reverse)
    sample = dataset.val[0].read()
    assert (sample["source"] == source).all() and (sample["image"] == image).all()
    assert len(dataset.train) + len(dataset.val) == 3


def test_two_domains_of_other_sizes_are_both_seen_whole(tmp_path):
    save(
        tmp_path,
        "trainA/1.png",
        "trainA/2.png",
        "trainA/3.png",
        "trainB/1.png",
        "testA/1.png",
        "testB/1.png",
    )
    dataset = opened(tmp_path, "domains")
    assert [record.source.name for record in dataset.train] == ["1.png", "2.png", "3.png"]
    assert dataset.val[0].image == tmp_path / "testB" / "1.png"
    assert opened(tmp_path, "domains", reverse=True).val[0].image.parent.name == "testA"


def test_each_domain_is_held_out_by_itself(tmp_path):
    save(tmp_path, *(f"trainA/{n}.png" for n in range(30)), *(f"trainB/{n}.png" for n in range(6)))
    dataset = opened(tmp_path, "domains")
    held_out = [record.image for record in dataset.val]
    assert len(set(held_out)) == len(held_out) > 0
    assert not set(held_out) & {record.image for record in dataset.train}


def test_a_class_called_train_is_no_split_and_a_run_is_no_data(tmp_path):
    save(tmp_path, "bus/1.png", "train/1.png", "runs/first/samples/1.png")
    (tmp_path / "runs" / "first" / "data_report.json").touch()
    assert [record.name for record in opened(tmp_path).train] == ["bus_1.png", "train_1.png"]


def test_a_single_image_keeps_its_shape_and_loses_its_margins():
    image = np.zeros((20, 60, 3), np.uint8)
    image[:, 20:40] = 255
    assert np.allclose(transforms.fit_to({"image": tf.constant(image)}, (8, 8))["image"], 255)


def test_tfds_images_by_name(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    class Digits(tfds.core.GeneratorBasedBuilder):
        VERSION = "1.0.0"

        def _info(self):
            features = tfds.image_classification.MNIST().info.features
            return self.dataset_info_from_configs(features=features)

        def _split_generators(self, _):
            return {name: self._generate_examples() for name in ("train", "test")}

        def _generate_examples(self):
            return ((n, {"image": np.full((28, 28, 1), n, np.uint8), "label": n}) for n in range(4))

    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))
    labelled = data.open_dataset(ClassificationData(dataset="tfds:digits", val_split="test"))
    for sample in (record.read() for record in labelled.val):
        assert labelled.class_names[sample["label"]] == str(sample["image"].max())
    assert (len(labelled.train), len(labelled.val), labelled.num_classes) == (4, 4, 10)

    dataset = data.open_dataset(GanData(dataset="tfds:digits", conditional=True))
    samples = [record.read() for record in dataset.val]
    assert len(dataset.class_names) == 10 and sorted(each["label"] for each in samples) == [
        0,
        1,
        2,
        3,
    ]
    assert all((each["image"] == each["label"]).all() for each in samples)

    monkeypatch.delattr(tfds.core.DatasetBuilder, "download_and_prepare")
    for name in "mnist", "cifar10":  # These get as far as the download.
        with pytest.raises(UserError, match="download_and_prepare"):
            data.open_dataset(GanData(dataset=f"tfds:{name}"))
