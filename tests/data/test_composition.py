"""Mosaic and copy-paste keep labels on their pixels, and depend on the sample's position alone.

Each object is a disc with a colour of its own, so an image says where every label belongs.
"""

import functools

import numpy as np
import pytest
import tensorflow as tf

from zoo import data
from zoo.data import transforms
from zoo.errors import UserError

SIZE, SIDE, STEPS = (64, 80), 96, 8


class Discs:
    """A record with three discs. Red is 20 times a disc's class, and green marks the record."""

    def __init__(self, number, keys):
        self.number, self.keys = number, ("image", *keys)

    def read(self):
        classes = 3 * self.number + np.arange(1, 4)
        centres = np.random.default_rng(self.number).uniform(-3, 3, (3, 2))
        centres += [[22, 24], [72, 30], [46, 72]]
        y, x = np.mgrid[:SIDE, :SIDE] + 0.5
        discs = np.hypot(x - centres[:, :1, None], y - centres[:, 1:, None]) < 16
        mask, cells = np.tensordot(classes, discs, 1), np.mgrid[:56, :56] - 27.5
        return {
            "image": np.dstack([20 * mask, 0 * mask + 50 * self.number, 0 * mask]),
            "mask": mask,
            "instances": mask > 0,
            "boxes": np.hstack([centres - 16, centres + 16]),
            "classes": classes,
            "instance_masks": np.tile(np.hypot(*cells) < 28, (3, 1, 1)),
        }


def stream(keys, count, settings, **options):
    records = [Discs(number, keys) for number in range(4)]
    crop = functools.partial(transforms.scale_and_crop, size=SIZE, scales=(1, 1.3))
    compose = transforms.composing(crop, data.partners(records), SIZE, **settings)
    samples = data.training_samples(records, 4, steps=STEPS, **options).map(compose)
    assert samples.element_spec["image"].shape == (*SIZE, 3)
    return list(samples.take(count).as_numpy_iterator())


def records_in(sample):
    green = sample["image"][..., 1]
    return np.unique(green[green % 50 == 0])


@pytest.mark.parametrize("settings", [{"mosaic": 1}, {"copy_paste": 1}], ids=str)
def test_each_box_and_mask_fits_what_is_left_of_its_object(settings):
    samples = stream(("boxes", "classes", "instance_masks"), 24, settings)
    overlaps, unlabelled = [], []
    for sample in samples:
        red, is_labelled = sample["image"][..., 0], np.zeros(SIZE, bool)
        for each in data.instances.to_instances(sample, SIZE):
            mask = data.rle.decode(each.mask).astype(bool)
            is_labelled |= mask
            if mask.sum() > 100:
                overlaps.append(np.mean(abs(red[mask] - 20 * each.label) < 10))
                np.testing.assert_allclose(
                    data.rle.box(each.mask), each.box, atol=12 if "mosaic" in settings else 8
                )
        unlabelled.append(np.mean((red > 0) & (red % 20 == 0) & ~is_labelled))
    assert min(overlaps) > 0.8 and np.mean(overlaps) > 0.93 and np.mean(unlabelled) < 0.02
    assert np.mean([len(records_in(each)) > 1 for each in samples]) > 0.4


def test_maps_follow_the_pixels_and_no_two_images_share_an_instance():
    samples = stream(("mask", "instances"), 12, {"mosaic": 1, "copy_paste": 1})
    for sample in samples:
        assert np.mean(abs(sample["image"][..., 0] - 20 * sample["mask"]) < 10) > 0.9
        np.testing.assert_array_equal(sample["instances"] > 0, sample["mask"] > 0)
        for number in np.setdiff1d(sample["instances"], 0):
            assert len(np.unique((sample["mask"][sample["instances"] == number] - 1) // 3)) == 1
    assert max(len(np.unique(each["instances"])) for each in samples) > 4


def test_mosaics_end_on_time_and_are_the_same_when_resumed_or_shared_out():
    run = functools.partial(stream, ["mask"], settings={"mosaic": 1, "mosaic_until": 0.5})
    whole = run(4 * STEPS)
    is_mosaic = [len(records_in(each)) > 1 for each in whole]
    assert sum(is_mosaic[:16]) > 13 and not any(is_mosaic[16:])
    second_worker = run(6, first_step=2, context=tf.distribute.InputContext(2, 1, 2))
    np.testing.assert_equal(second_worker, [whole[n] for n in (10, 11, 14, 15, 18, 19)])


def test_boxes_alone_cannot_be_pasted():
    with pytest.raises(UserError, match="Copy-paste needs single images with masks"):
        stream(("boxes", "classes"), 1, {"copy_paste": 0.5})
