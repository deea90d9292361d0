"""`--config=auto` keeps small objects visible, by the image size or by tiles."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.test_docs import RECIPES
from zoo import data
from zoo.config.resolving import resolve_choice
from zoo.training.auto import Problem, choose
from zoo.training.auto.scale import box_sizes


def chosen(task, records, *flags, accelerated=False):
    config = RECIPES[task].parse(["--config=auto", "--data_dir=.", *flags])
    problem = Problem(
        config, config.auto, data.Dataset("", ["a", "b"], records, []), accelerated, None
    )
    choice = choose(config, problem)
    return resolve_choice(type(config), config.auto, choice.preset, dict(choice.settings))


def dense(size, side, count=100, *flags, **options):
    """Returns the config, and how wide the network then sees an object of that side."""
    objects = data.Objects.of("", [data.Entry("", (3, 3, 3 + side, 3 + side), 0)], size)
    records = [data.Record(str(n), Path(f"{n}.jpg"), objects=objects) for n in range(count)]
    config = chosen("detection", records, "--model_name=DenseDetector", *flags, **options)
    return config, side * min(np.divide(config.data.image_size, config.data.tile_size or size))


@pytest.mark.parametrize("count", [20, 500, 5000])
@pytest.mark.parametrize(
    ("size", "side", "is_tiled"),
    [
        ((200, 200), 60, False),
        ((480, 640), 40, False),
        ((3000, 4000), 900, False),
        ((3000, 4000), 40, True),
        ((512, 640), 12, True),
        ((24, 2000), 10, True),
    ],
)
def test_no_amount_of_data_shrinks_the_objects_out_of_sight(size, side, is_tiled, count):
    config, seen = dense(size, side, min(count, 500) if is_tiled else count)
    assert seen >= 17 and bool(config.data.tile_size) == is_tiled
    assert seen <= config.augment.crop_size[0] <= max(config.data.image_size) <= 672


def test_more_minutes_buy_a_larger_size_and_tiles_can_be_turned_off():
    sides = [dense((1200, 1600), 80, 1000, f"--minutes={n}")[1] for n in (15, 120)]
    assert 17 <= sides[0] < sides[1] <= 36
    config, _ = dense((3000, 4000), 40, 20, "--set=data.tile_size=null")
    assert (config.data.tile_size, config.data.image_size) == (None, (672, 672))


def test_an_accelerator_tunes_the_whole_network():
    config, _ = dense((480, 640), 40, accelerated=True)
    assert config.model.backbone == "DINOv2Small" and not config.model.freeze
    assert config.cache.views is None


@pytest.mark.parametrize(("side", "tile"), [(12, (308, 308)), (300, None)])
def test_a_segmenter_gets_tiles_for_small_regions(side, tile, tmp_path):
    mask = np.zeros((900, 1200), np.uint8)
    mask[:side, :side] = mask[-1, -1] = 1
    Image.fromarray(mask).save(path := tmp_path / "a.png")
    records = [data.Record("a", path, mask=path)]
    assert chosen("segmentation", records).data.tile_size == tile


def test_a_segmenter_sees_each_of_many_tiles(tmp_path):
    mask = np.zeros((3000, 3000), np.uint8)
    Image.fromarray(mask).save(path := tmp_path / "a.png")
    records = [data.Record(str(n), path, mask=path) for n in range(4)]
    flags = "--set=data.tile_size=64", "--set=data.tile_overlap=0"
    train = chosen("segmentation", records, *flags).train
    samples = train.epochs * train.steps_per_epoch * train.batch_size
    assert samples == pytest.approx(4 * 47**2, abs=train.epochs * train.batch_size)


def test_a_common_class_is_seen_even_if_all_the_others_are_large():
    entries = [data.Entry("", (0, 0, 60, 60), label) for label in range(1, 5)]
    objects = data.Objects.of("", [*entries, *[data.Entry("", (0, 0, 12, 12), 0)] * 2], (512, 640))
    records = [data.Record("a", Path("a.jpg"), objects=objects)]
    assert box_sizes(records).small == pytest.approx(12)


def test_spare_time_buys_views_and_mirrored_features_follow_the_augmentation():
    few, many = (dense((200, 200), 60, count)[0] for count in (100, 2000))
    assert (few.cache.views, many.cache.views) == (4, 1) and many.augment.scales == (1, 1)
    assert few.model.kwargs["flip"]
    for setting in "augment.flip=false", "augment.crop_size=null":
        assert "flip" not in dense((200, 200), 60, 100, f"--set={setting}")[0].model.kwargs
