import contextlib
import functools

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.pywrap_tfe import TFE_ContextSetRunEagerOpAsFunction


def relative_gap(actual, expected):
    actual, expected = (
        np.concatenate([np.ravel(part).astype(np.float64) for part in tf.nest.flatten(each)])
        for each in (actual, expected)
    )
    gap = np.linalg.norm(actual - expected)
    return gap and gap / np.linalg.norm(expected)  # A hinge loss can be 0 on both sides.


@functools.cache
def mirrored(replicas):
    """With collectives, as on GPUs. Strategies in one process need keys of their own for them."""
    tf.distribute.MirroredStrategy._collective_key_base += 1000
    return tf.distribute.MirroredStrategy([f"CPU:{index}" for index in range(replicas)])


@contextlib.contextmanager
def dtype_policy(name):
    keras.config.set_dtype_policy(name)
    keras.config.set_floatx("float64" if name == "float64" else "float32")
    try:
        yield
    finally:
        keras.config.set_floatx("float32")
        keras.config.set_dtype_policy("float32")


@contextlib.contextmanager
def unoptimised_graphs():
    """Runs graphs as they were traced. Optimising one takes longer than a test's few steps."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


@contextlib.contextmanager
def direct_eager_ops():
    """Calls each eager op's kernel directly.

    TensorFlow otherwise wraps each new op in a graph, which is a third of a tiny model's time.
    """
    context.ensure_initialized()
    TFE_ContextSetRunEagerOpAsFunction(context.context()._handle, False)
    try:
        yield
    finally:
        TFE_ContextSetRunEagerOpAsFunction(context.context()._handle, True)


def liven(model, seed=0):
    """Gives every weight a say. Fresh, blocks are the identity and each conv shrinks its input."""
    random = np.random.default_rng(seed)
    for weight in model.weights:
        if weight.name in ("gamma", "moving_variance"):
            weight.assign(random.uniform(0.6, 1.0, weight.shape))
        elif weight.name in ("beta", "moving_mean"):
            weight.assign(random.normal(0, 0.1, weight.shape))
        elif weight.name == "kernel":
            spread = np.sqrt(2 / np.prod(weight.shape[:-1]))
            weight.assign(random.normal(0, spread, weight.shape))
    return model


def labelled_images(count, size=(32, 32), classes=3, seed=0):
    """Void is spread unevenly: the first two images are nearly all void, the last has none."""
    random = np.random.default_rng(seed)
    images = random.uniform(0, 255, (count, *size, 3))
    images *= random.uniform(0.3, 1, (count, 1, 1, 3))
    masks = random.integers(0, classes, (count, *size)).astype(np.int32)
    void_share = np.where(np.arange(count) < 2, 0.97, np.linspace(0.5, 0, count))
    masks[random.uniform(size=masks.shape) < void_share[:, None, None]] = 255
    return images.astype(keras.config.floatx()), masks


def random_boxes(shape, extent, seed=0):
    corners = np.random.default_rng(seed).uniform(0, extent, (*shape, 2, 2))
    corners = np.sort(corners, axis=-2) + np.array([[0], [25]])
    return tf.constant(corners.reshape(*shape, 4), tf.float32)
