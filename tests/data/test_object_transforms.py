"""Boxes and instance masks stay on their objects."""

import numpy as np
import tensorflow as tf
from scipy import ndimage

from zoo.data import rle, transforms
from zoo.data.objects import Entry, Objects
from zoo.layers.resizing import ToTrainingCanvas

SIZE = (48, 80)


def painted(seed):
    """A rectangle in the red channel. Its top left quarter, in the green one, is its mask."""
    random = np.random.default_rng(seed)
    size = tuple(random.integers(36, 120, 2).tolist())
    left, top = (random.integers(0, side - 20) for side in size[::-1])
    width, height = (
        2 * random.integers(8, rest // 2 + 1) for rest in (size[1] - left, size[0] - top)
    )
    image = np.zeros((*size, 3), np.uint8)
    image[top : top + height, left : left + width, 0] = 255
    image[top : top + height // 2, left : left + width // 2, 1] = 255
    entry = Entry("it", (left, top, left + width, top + height), 5)
    objects = Objects.of("here", [entry], masks=lambda: [rle.encode(image[..., 1] > 0)])
    sample = {"image": image, "seed": np.int64([seed, 0]), **objects.sample(size)}
    return tf.nest.map_structure(tf.constant, sample)


def bounds(pixels):
    y, x = np.nonzero(pixels)
    return np.array([x.min(), y.min(), x.max() + 1, y.max() + 1]) if len(x) else None


def test_a_painted_rectangle_stays_within_a_pixel_of_its_box():
    def augment(sample):
        sample = transforms.scale_jitter(sample, SIZE, (0.6, 1.9), within=True, short_side=40)
        return transforms.random_flip(transforms.random_crop(sample, SIZE))

    for seed in range(40):
        sample = augment(painted(seed))
        red, green = np.moveaxis(sample["image"].numpy()[..., :2] > 127, -1, 0)
        if not len(sample["boxes"]):
            assert min(red.any(0).sum(), red.any(1).sum()) <= 2
            continue
        (box,), (mask,) = sample["boxes"].numpy(), sample["instance_masks"].numpy()
        np.testing.assert_allclose(bounds(red), box, atol=1)
        pasted = rle.decode(rle.paste(mask, box, red.shape))
        assert not ndimage.binary_erosion(pasted ^ green, np.ones((2, 2))).any()


def test_inference_scales_as_training_does():
    for seed in range(10):
        sample = painted(seed)
        canvas = ToTrainingCanvas(SIZE, 32)(sample["image"][None])
        resized = transforms.scale_jitter(sample, SIZE, (1, 1), within=True)["image"]
        height, width, _ = resized.shape
        assert canvas.images.shape == (1, 64, 96, 3) and (height == 48 or width == 80)
        np.testing.assert_array_equal(canvas.scaled_size, [[height, width]])
        np.testing.assert_allclose(canvas.images[0, :height, :width], resized, atol=1e-3)


def test_objects_are_padded_or_take_turns():
    def padded(count, seed):
        classes = tf.range(5)
        sample = {"classes": classes, "boxes": tf.cast(tf.stack([classes] * 4, 1), tf.float32)}
        return transforms.pad_objects(sample | {"seed": tf.constant([seed, 0], tf.int64)}, count)

    assert padded(7, 0)["classes"].numpy().tolist() == [0, 1, 2, 3, 4, -1, -1]
    choices = [padded(2, seed) for seed in range(20)]
    assert all(np.array_equal(each["boxes"][:, 0], each["classes"]) for each in choices)
    assert set(np.ravel([each["classes"] for each in choices])) == set(range(5))


def test_pasting_equals_interpolation_over_the_whole_image():
    random = np.random.default_rng(0)
    boxes = [[0, 0, 31, 20], [3, 0, 9, 20], [30.9, 19.9, 31, 20], [4, 4, 4, 4]]
    boxes += np.sort(random.uniform(0, (31, 20), (20, 2, 2)), axis=1).reshape(-1, 4).tolist()
    for left, top, right, bottom in boxes:
        mask = random.uniform(0.2, 1, (7, 7))
        y, x = np.mgrid[:20, :31] + 0.5
        points = [(y - top) / (bottom - top or 1e-6), (x - left) / (right - left or 1e-6)]
        whole = ndimage.map_coordinates(
            mask, np.multiply(points, 7) - 0.5, order=1, mode="grid-constant"
        )
        assert rle.paste(mask, (left, top, right, bottom), (20, 31)) == rle.encode(whole >= 0.5)


def test_a_mask_in_a_gigapixel_image_is_a_short_string():
    mask = rle.paste(np.ones((28, 28)), (30_000, 20_000, 30_028, 20_028), (40_000, 50_000))
    assert rle.area(mask) == 28 * 28 and len(mask["counts"]) < 100
