"""Tiles give what the whole image would, for networks that are simple enough to know that."""

import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf

from zoo import models
from zoo.models.adapters import TiledDetector
from zoo.ops.detection.outputs import Masks
from zoo.ops.image.tiles import Tiling

ROOM, CELLS = 40, 16


@pytest.mark.parametrize("size", [(20, 200), (64, 48), (65, 49), (151, 99)])
def test_tiles_give_the_whole_images_labels_if_they_overlap_by_the_networks_reach(size):
    def whole(images):
        sums = scipy.ndimage.convolve(
            images[..., 0].astype(int), np.ones((1, 11, 11), int), mode="constant", cval=124
        )
        return sums % 7

    def label(tile):
        assert tile["image"].shape == (1, 64, 48, 3)
        return {"labels": whole(tile["image"].numpy()) + tile["mask"]}

    random = np.random.default_rng(0)
    images, masks = random.integers(0, 256, (2, *size, 3)), random.integers(0, 9, (2, *size))
    batch = {"image": tf.constant(images, tf.uint8), "mask": tf.constant(masks)}
    joined = Tiling((64, 48)).map_pixels(label, batch, {"labels": "int32"})["labels"]
    np.testing.assert_equal(joined.numpy(), whole(images) + masks)


def blobs(image, room):
    """Each red blob is an object, whose class is in its green and whose score is in its blue."""
    labels = scipy.ndimage.label(image[..., 0] == 255)[0]
    boxes, scores = np.zeros((room, 4), "f4"), np.zeros(room, "f4")
    classes, masks = np.full(room, -1, "i4"), np.zeros((room, CELLS, CELLS), "f4")
    for n, (y, x) in enumerate(scipy.ndimage.find_objects(labels)):
        _, classes[n], score = image[labels == n + 1][0]
        boxes[n], scores[n] = (x.start, y.start, x.stop, y.stop), score / 255
        rows, columns = (
            (s.start + (np.arange(CELLS) + 0.5) / CELLS * (s.stop - s.start)).astype(int)
            for s in (y, x)
        )
        masks[n] = labels[rows][:, columns] == n + 1
    return boxes, scores, classes, masks


class BlobFinder:
    selection = models.Selection(max_detections=ROOM)
    further_outputs = {"instance_masks": Masks()}  # noqa: RUF012

    def detect(self, images, selection):
        dtypes = [tf.float32, tf.float32, tf.int32, tf.float32]
        parts = tf.numpy_function(lambda image: blobs(image, ROOM), [images[0]], dtypes)
        shapes = {"boxes": [4], "scores": [], "classes": [], "instance_masks": [CELLS, CELLS]}
        pairs = zip(shapes.items(), parts, strict=True)
        return {name: tf.reshape(part, [1, ROOM, *shape]) for (name, shape), part in pairs}


@pytest.fixture(scope="module")
def detect():
    traced = tf.function(
        TiledDetector(BlobFinder(), Tiling((64, 64))).detect,
        [tf.TensorSpec([None, None, None, 3], tf.uint8)],
        autograph=False,
    )
    return lambda images: {name: each.numpy() for name, each in traced(images).items()}


def as_rows(boxes, scores, classes):
    return sorted(np.column_stack([boxes, scores, classes])[scores > 0].tolist())


@pytest.mark.parametrize(("cell", "count"), [(13, 0), (13, 150), (30, 40), (75, 8), (200, 1)])
def test_each_object_is_found_once_and_whole_however_many_seams_it_crosses(cell, count, detect):
    images, random = np.zeros((2, 230, 310, 3), np.uint8), np.random.default_rng(0)
    for image in images:
        columns = 310 // cell
        for place in random.permutation(230 // cell * columns)[:count]:
            top, left = cell * np.array(divmod(place, columns))
            height, width = random.integers(cell // 4, cell - 1, 2)
            color = 255, random.integers(2), random.integers(200, 203)  # Some scores are equal.
            image[top : top + height, left : left + width] = color
    found = detect(images)
    assert found["count"].tolist() == [count] * 2
    for n, image in enumerate(images):
        ours = as_rows(found["boxes"][n], found["scores"][n], found["classes"][n])
        assert ours == as_rows(*blobs(image, 150)[:3])


def test_the_mask_of_an_object_on_seams_is_joined_too(detect):
    rows, columns = np.mgrid[:150, :200]
    image = np.zeros((150, 200, 3), np.uint8)
    image[((rows - 70) / 60) ** 2 + ((columns - 95) / 85) ** 2 < 1] = 255, 0, 200
    found, (boxes, _, _, masks) = detect(image[None]), blobs(image, 1)
    assert found["count"] == 1 and found["boxes"][0, 0].tolist() == boxes[0].tolist()
    assert np.mean((found["instance_masks"][0, 0] > 0.5) == masks[0]) > 0.95


def test_an_image_smaller_than_a_tile_keeps_its_objects(detect):
    image = np.zeros((20, 30, 3), np.uint8)
    image[5:20, 22:30] = 255, 1, 255
    found = detect(image[None])
    assert found["boxes"].shape == (1, ROOM, 4) and found["boxes"][0, 0].tolist() == [22, 5, 30, 20]
