"""Batches of one aspect ratio."""

import collections

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from zoo_recipes import detection_coco

from tests.support import runs
from tests.support.tensors import relative_gap
from zoo import data
from zoo.data.order import StreamOrder
from zoo.ops.image.resizing import size_within

GROUPS = [np.arange(0, 7), np.arange(7, 10), np.arange(10, 11)]


def test_one_group_is_a_plain_shuffle_of_each_pass():
    order = StreamOrder([np.arange(10)], 4, seed=5)
    expected = [np.random.default_rng([5, passes]).permutation(10) for passes in range(9)]
    assert [order.at(position).record for position in range(90)] == np.ravel(expected).tolist()


def test_each_batch_is_of_one_group_and_every_record_is_drawn_equally_often():
    order = StreamOrder(GROUPS, 4, seed=0)
    draws = [order.at(position) for position in range(2 * 4 * 11)]
    assert all(each.record in GROUPS[each.group] for each in draws)
    groups = np.reshape([each.group for each in draws], (-1, 4))
    assert (groups == groups[:, :1]).all()
    assert collections.Counter(each.record for each in draws) == dict.fromkeys(range(11), 8)
    assert np.abs(np.cumsum(groups[:, 0] == 0) - np.arange(1, 23) * 7 / 11).max() <= 1


def test_photos_fill_their_canvases():
    sizes = [(480, 640)] * 40 + [(427, 640)] * 30 + [(640, 480)] * 15 + [(640, 427), (500, 510)] * 3
    records = [data.Record("", None, objects=data.Objects.of("", [], each)) for each in sizes]

    def scaled(size):
        return size_within(size, (1333, 1333), short_side=800)

    def filled(count):
        buckets = data.aspect_buckets(records, (1333, 1333), count, scaled)
        assert sorted(np.concatenate([each.indices for each in buckets])) == list(range(len(sizes)))
        pairs = np.array(
            [(scaled(sizes[i]), each.canvas) for each in buckets for i in each.indices]
        )
        assert len(buckets) == count and (pairs[:, 0] <= pairs[:, 1]).all()
        return np.divide(*pairs.prod(axis=2).sum(axis=0))

    assert filled(1) < 0.52 and filled(2) > 0.88 and filled(4) > 0.96


@pytest.fixture(scope="module")
def wide_and_tall(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("wide_and_tall"), np.random.default_rng(0)
    for kind in "images", "labels":
        (root / kind).mkdir()
    for number in range(12):
        pixels = random.integers(0, 256, (64, 30, 3) if number % 3 else (30, 64, 3), np.uint8)
        Image.fromarray(pixels).save(root / f"images/{number}.png")
        (root / f"labels/{number}.txt").write_text("0 0.5 0.5 0.6 0.6\n")
    return root


def configured(data_dir, model_dir, *more):
    return detection_coco.command_line.parse(
        [
            *(f"--data_dir={data_dir}", f"--model_dir={model_dir}", "--mode=train"),
            *("--backbone=ResNetMini", "--backbone_weights=none", "--image_size=64"),
            *("--model_kwargs={'filters': 8, 'depth': 1}", "--class_names=thing"),
            *("--batch_size=2", "--epochs=2", "--steps_per_epoch=3", "--set=data.buckets=2"),
            *("--set=optimizer.name=sgd", "--set=schedule.warmup_steps=0", *more),
        ]
    )


def test_the_recipes_batches_are_uint8_on_their_canvases_from_any_step_and_worker(
    wide_and_tall, tmp_path
):
    config = configured(wide_and_tall, tmp_path)
    dataset = data.open_dataset(config.data)
    model = detection_coco.build_model(config, dataset, None)

    def images(first, count, *context):
        context = tf.distribute.InputContext(*context)
        batches = detection_coco.training_batches(dataset, model, config, first, context)
        return [each["image"] for each in batches.take(count).as_numpy_iterator()]

    whole = images(0, 6)
    assert {(each.shape, each.dtype.name) for each in whole} == {
        ((2, 64, 32, 3), "uint8"),
        ((2, 32, 64, 3), "uint8"),
    }
    for batch, second_half in zip(whole[2:], images(2, 4, 2, 1, 2), strict=True):
        np.testing.assert_array_equal(batch[1:], second_half)


@pytest.mark.slow
def test_a_run_on_buckets_resumes_exactly_and_is_the_same_on_replicas(wide_and_tall, tmp_path):
    def weights(name, *more):
        model, _ = detection_coco.train(configured(wide_and_tall, tmp_path / name, *more))
        assert len(model.trainer.train_runner._traces) == 2
        return model.get_weights()

    unbroken = weights("run", "--set=checkpoints.keep=9")
    assert runs.kept_steps(tmp_path / "run") == [0, 3, 6]
    assert relative_gap(weights("run", "--checkpoint=3"), unbroken) == 0
    shared = weights("two", "--cpu_replicas=2", "--set=train.steps_per_call=2")
    assert relative_gap(shared, unbroken) < 1e-5


def test_the_coco_preset_takes_a_registered_data_set():
    @data.register_dataset
    def unread(settings):
        record = data.Record("a", None, objects=data.Objects.of("a", [], (48, 64)))
        return data.Dataset("unread", ["thing"], [record], [record])

    config = detection_coco.command_line.parse(["--config=coco_1x", "--dataset=own:unread"])
    records = data.open_dataset(config.data).train
    (bucket,) = data.aspect_buckets(records, (96, 96), config.data.buckets, lambda size: size)
    assert bucket.canvas == (64, 64)
