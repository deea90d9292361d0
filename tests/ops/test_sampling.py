import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from zoo.ops.image.crops import sliding_window
from zoo.ops.image.sampling import cell_centres, sample_bilinear

RANDOM = np.random.default_rng(0)


def test_it_reads_as_scipy_does_inside_and_around_the_map():
    maps, points = RANDOM.normal(size=(2, 5, 7, 3)), RANDOM.uniform(-0.3, 1.3, (2, 200, 2))
    found = sample_bilinear(tf.constant(maps), tf.constant(points))
    for image, channel in np.ndindex(2, 3):
        places = (points[image, :, ::-1] * (5, 7) - 0.5).T
        plane = maps[image, ..., channel]
        expected = ndimage.map_coordinates(plane, places, order=1, mode="grid-constant")
        np.testing.assert_allclose(found[image, :, channel], expected, atol=1e-12)
    whole = sample_bilinear(tf.constant(maps[:1]), cell_centres(5, 7, "float64")[None])
    np.testing.assert_allclose(whole, maps[:1].reshape(1, 35, 3), atol=1e-12)


def test_its_gradients_are_the_numerical_ones_and_no_point_is_out_of_range():
    inputs = RANDOM.normal(size=(1, 3, 4, 2)), RANDOM.uniform(-0.1, 1.1, (1, 6, 2))
    for derived, numerical in zip(
        *tf.test.compute_gradient(sample_bilinear, inputs, 1e-6), strict=True
    ):
        np.testing.assert_allclose(derived, numerical, atol=1e-6)
    far = tf.constant([[[np.nan, 0.5], [np.inf, 0.5], [-1e30, 1e30]]])
    assert not np.any(sample_bilinear(tf.ones((1, 3, 4, 2)), far))


@pytest.mark.parametrize(
    ("size", "crops"), [((8, 8), 1), ((8, 20), 3), ((12, 4), 2), ((12, 16), 4)]
)
def test_crops_of_a_local_network_join_into_its_whole_answer(size, crops):
    def network(images):
        seen.append(tuple(images.shape))
        return tf.nn.avg_pool2d(images, 2, 2, "VALID")

    seen, images = [], tf.constant(RANDOM.normal(size=(2, *size, 3)), tf.float32)
    np.testing.assert_allclose(
        sliding_window(network, images, (8, 8), 4, 2), network(images), atol=1e-6
    )
    assert seen[0] == (2 * crops, *np.minimum(size, 8), 3)
