import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from zoo.engine.optimization.momentum import update_step_of


@pytest.mark.parametrize(
    "make",
    [
        functools.partial(keras.optimizers.SGD, momentum=0.9, nesterov=True),
        functools.partial(keras.optimizers.Adam, beta_1=0.5, epsilon=0.1),
        functools.partial(keras.optimizers.AdamW, weight_decay=0.3),
    ],
)
def test_fused_updates_equal_those_of_keras(make):
    gradients = np.random.default_rng(0).normal(size=(5, 3, 4)).astype(np.float32)
    fused, stock = make(0.1), make(0.1)
    assert update_step_of(fused) is not type(fused).update_step
    fused.update_step = functools.partial(update_step_of(fused), fused)
    weights = [keras.Variable(np.ones((3, 4), np.float32)) for _ in range(2)]
    for gradient in gradients:
        for optimizer, weight in zip((fused, stock), weights, strict=True):
            optimizer.apply([tf.constant(gradient)], [weight])
    np.testing.assert_allclose(*weights, atol=1e-5)
