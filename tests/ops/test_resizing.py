import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from zoo.ops.image.resizing import (
    resize_and_crop,
    resize_bicubic,
    resize_like_pillow,
    size_at_scale,
)
from zoo.ops.kernels import portable_kernels


@pytest.mark.parametrize(
    ("size", "training_size", "multiple", "expected"),
    [
        ((375, 500), (256, 256), 1, (256, 341)),
        ((500, 375), (256, 256), 16, (336, 256)),
        ((480, 640), (240, 320), 1, (240, 320)),
        ((640, 480), (240, 320), 1, (427, 320)),
        ((10, 10000), (256, 256), 16, (16, 1024)),
    ],
)
def test_training_scale(size, training_size, multiple, expected):
    assert size_at_scale(size, training_size, multiple=multiple) == expected
    unknown_while_tracing = keras.ops.array(size)
    assert (
        tuple(size_at_scale(unknown_while_tracing, training_size, 1, multiple).numpy()) == expected
    )


@pytest.mark.parametrize("kernels", [contextlib.nullcontext, portable_kernels])
@pytest.mark.parametrize("size", [(70, 45), (9, 11)])
def test_bicubic_is_pillows(kernels, size):
    image = np.random.default_rng(0).integers(0, 256, (20, 30)).astype(np.float32)
    expected = np.clip(Image.fromarray(image).resize(size[::-1], Image.Resampling.BICUBIC), 0, 255)
    with kernels():
        resized = resize_bicubic(tf.constant(image[None, ..., None]), size)
    np.testing.assert_allclose(resized[0, ..., 0], expected, atol=0.01)


@pytest.mark.parametrize("size", [(80, 120), (61, 97), (23, 31)])
def test_resizing_like_pillow(size):
    image = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    expected = np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR))
    gaps = np.abs(resize_like_pillow(image[None], size)[0] - expected)
    assert np.max(gaps) <= 1 and np.mean(gaps) < 0.01


@pytest.mark.parametrize(
    ("size", "scaled", "corner"), [((60, 51), (27, 23), (4, 2)), ((40, 70), (23, 40), (2, 10))]
)
def test_a_center_crop_as_torchvision_cuts_it(size, scaled, corner):
    image = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    whole = np.asarray(Image.fromarray(image).resize(scaled[::-1], Image.Resampling.BICUBIC))
    expected = whole[corner[0] :, corner[1] :][:20, :20]
    spec = tf.TensorSpec([None, None, None, 3], tf.uint8)

    def crop(images):
        return resize_and_crop(images, (20, 20), 23 / 20)

    for each in crop, tf.function(crop, [spec]):
        assert np.mean(np.abs(each(tf.constant(image[None]))[0] - expected)) < 0.5
        assert each(tf.zeros((1, 1, 100_000, 3), tf.uint8)).shape == (1, 20, 20, 3)
