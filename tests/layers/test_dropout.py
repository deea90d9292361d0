import numpy as np
import pytest
import tensorflow as tf

from zoo import layers
from zoo.ops import random


def in_step(layer, inputs, training=True):
    with random.step_scope(*[tf.constant(0, tf.int64)] * 3):
        return layer(inputs, training=training).numpy()


def test_it_drops_its_share_and_keeps_the_mean():
    ones, layer = tf.ones((4, 50, 50)), layers.Dropout(0.25)
    for outputs in in_step(layer, ones), layer(ones, training=True).numpy():
        assert (outputs == 0).mean() == pytest.approx(0.25, abs=0.02)
        assert outputs.mean() == pytest.approx(1, abs=0.03)
    assert (in_step(layer, ones, training=False) == 1).all()


def test_a_noise_shape_drops_whole_samples():
    outputs = in_step(layers.Dropout(0.5, noise_shape=(None, 1, 1)), tf.ones((32, 3, 3)))
    assert set(np.unique(outputs.mean((1, 2)))) == {0, 2}
