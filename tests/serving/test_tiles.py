import numpy as np
import pytest
import scipy.ndimage

from zoo.serving import Tiling


@pytest.mark.parametrize("size", [(20, 500), (64, 48), (65, 49), (301, 199)])
def test_tiles_give_the_whole_images_labels_if_they_overlap_by_the_networks_reach(size):
    def answer(image):
        assert image.shape == (64, 48, 3)
        return whole(image)

    def whole(image):
        return {
            "labels": scipy.ndimage.convolve(
                image[..., 0], np.ones((11, 11), int), mode="constant", cval=124
            )
            % 7
        }

    image = np.random.default_rng(0).integers(0, 256, (*size, 3))
    np.testing.assert_equal(Tiling((64, 48)).labels(answer, image), whole(image))


@pytest.mark.parametrize("count", [0, 150])
def test_each_small_object_is_found_once_and_whole(count):
    def answer(image):
        found = scipy.ndimage.find_objects(scipy.ndimage.label(image[..., 0])[0])
        boxes = np.float32([[x.start, y.start, x.stop, y.stop] for y, x in found] + [[0] * 4])
        rest = {"scores": np.full(len(boxes), 0.9, "f4"), "classes": np.zeros(len(boxes), "i4")}
        return {"boxes": boxes, **rest, "count": np.array(len(found))}

    image, random = np.zeros((230, 310, 3)), np.random.default_rng(0)
    for cell in random.permutation(17 * 23)[:count]:
        top, left = 13 * np.array(divmod(cell, 23))
        image[top : top + random.integers(3, 12), left : left + random.integers(3, 12)] = 1
    found = Tiling((64, 64)).detections(answer, image, 0.5)
    assert found["count"] == count
    assert sorted(found["boxes"].tolist()) == sorted(answer(image)["boxes"][:-1].tolist())
