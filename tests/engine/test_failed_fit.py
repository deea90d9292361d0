"""A program whose `fit` fails must end, although its input pipeline is still at work."""

from tests.support import processes

PROGRAM = """
import time
import numpy as np, tensorflow as tf
from zoo import models

def read(number):
    time.sleep(0.5 * (number > 1))
    if number == 1:
        raise ValueError("a fault of ours")
    return np.zeros((2, 32, 32, 3), "uint8")

def batch(number):
    images = tf.numpy_function(read, [number], tf.uint8)
    return tf.ensure_shape(images, (2, 32, 32, 3)), tf.zeros(2, tf.int32)

model = models.Classifier(2, models.ResNetMini())
model.compile("sgd", run_eagerly=True)
model.fit(tf.data.Dataset.range(1000).map(batch).prefetch(100), verbose=0)
"""


def test_the_process_ends_with_its_error():
    assert "ValueError: a fault of ours" in processes.run("-c", PROGRAM, expect=1)
