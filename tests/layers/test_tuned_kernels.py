"""The tuned layers are the default on a CPU, and equal Keras' own."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.tensors import labelled_images, liven, mirrored, relative_gap
from zoo import layers, models, ops
from zoo.layers.resampling import DownConv, UpConv
from zoo.layers.transformer import Patches


def values_and_gradients(layer, inputs, *, known_shape=True, **options):
    shape = inputs.shape if known_shape else [None, None, None, inputs.shape[-1]]

    @tf.function(input_signature=[tf.TensorSpec(shape)], autograph=False)
    def run(inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = layer(inputs, **options)
            weights = tf.random.stateless_normal(tf.shape(outputs), (1, 2))
            loss = tf.reduce_sum(outputs * weights)
        return outputs, *tape.gradient(loss, [inputs, *layer.trainable_weights])

    return run(inputs)


def like(ours, stock, inputs):
    for layer in ours, stock:
        layer.build(inputs.shape)
    stock.set_weights(liven(ours).get_weights())


@pytest.mark.parametrize("known_shape", [True, False])
@pytest.mark.parametrize(
    ("size", "rate", "kernel_size"),
    [((20, 13), 6, 3), ((12, 13), 12, 3), ((5, 4), 18, 3), ((1, 1), 6, 3), ((15, 11), 6, 5)],
)
def test_atrous_conv(size, rate, kernel_size, known_shape):
    inputs = tf.random.normal((2, *size, 5))
    ours = layers.CenteredConv2D(4, kernel_size, dilation_rate=rate)
    stock = keras.layers.Conv2D(4, kernel_size, dilation_rate=rate, padding="same")
    like(ours, stock, inputs)
    actual = values_and_gradients(ours, inputs, known_shape=known_shape)
    for pair in zip(actual, values_and_gradients(stock, inputs), strict=True):
        assert relative_gap(*pair) < 5e-6


@pytest.mark.parametrize(
    ("shape", "side", "rate"),
    [
        ((2, 24, 28), 3, 1),
        ((3, 21, 18), 3, 1),
        ((300, 1, 5), 3, 1),
        ((2, 24, 28), 3, 2),
        ((2, 3, 5), 1, 1),
    ],
)
def test_winograd_and_pointwise_convs(shape, side, rate):
    ours = layers.CenteredConv2D(136, side, dilation_rate=rate)
    stock = keras.layers.Conv2D(136, side, dilation_rate=rate, padding="same")
    assert_equal_without_conv_ops(ours, stock, tf.random.normal((*shape, 128)))


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 5, 6), (20, 13, 17)], ids=str)
@pytest.mark.parametrize("kind", [DownConv, UpConv])
def test_convs_that_halve_and_double(kind, shape, stride):
    ours, stock = (each(136, 4, stride, "same") for each in (kind, kind.__base__))
    assert_equal_without_conv_ops(ours, stock, tf.random.normal((*shape, 128)))


@pytest.mark.parametrize(
    ("kind", "shape"), [(DownConv, (4, 32, 32, 128)), (UpConv, (4, 16, 16, 256))]
)
def test_few_tiles_of_many_channels(kind, shape):
    ours, stock = (each(384 - shape[-1], 4, 2, "same") for each in (kind, kind.__base__))
    assert_equal_without_conv_ops(ours, stock, tf.random.normal(shape))


def test_patches():
    ours, stock = Patches(8, 14), keras.layers.Conv2D(8, 14, 14)
    assert_equal_without_conv_ops(ours, stock, tf.random.normal((2, 28, 42, 3)))


def assert_equal_without_conv_ops(ours, stock, inputs):
    like(ours, stock, inputs)
    graph = tf.function(lambda: ours(inputs)).get_concrete_function().graph
    assert not any(each.type.startswith("Conv2D") for each in graph.get_operations())
    actual = values_and_gradients(ours, inputs)
    for pair in zip(actual, values_and_gradients(stock, inputs), strict=True):
        assert relative_gap(*pair) < 5e-6


def test_a_strided_conv_is_the_dense_one_at_every_second_pixel():
    inputs = tf.random.normal((1, 8, 9, 3))
    strided, dense = (
        layers.CenteredConv2D(4, 3, strides=2),
        keras.layers.Conv2D(4, 3, padding="same"),
    )
    like(strided, dense, inputs)
    np.testing.assert_allclose(strided(inputs), dense(inputs)[:, ::2, ::2], atol=1e-5)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("shape", [(2, 9, 7, 5), (3, 1, 1, 5)])
def test_batch_norm(shape, training):
    inputs = tf.random.normal(shape, mean=1, stddev=2)
    ours = layers.BatchNormalization(momentum=0.5)
    stock = keras.layers.BatchNormalization(momentum=0.5)
    like(ours, stock, inputs)
    results = [values_and_gradients(layer, inputs, training=training) for layer in (ours, stock)]
    for pair in zip(*results, strict=True):
        assert relative_gap(*pair) < 2e-5
    np.testing.assert_allclose(ours.get_weights(), stock.get_weights(), rtol=1e-5)


def test_synchronised_variance_survives_a_large_mean():
    inputs = tf.random.normal((4, 8, 8, 2), mean=1000, stddev=0.1)
    strategy = mirrored(2)
    with strategy.scope():
        layer = layers.BatchNormalization(momentum=0)
        layer.build(inputs.shape)
    halves = strategy.experimental_distribute_values_from_function(
        lambda replica: tf.split(inputs, 2)[replica.replica_id_in_sync_group]
    )
    tf.function(lambda: strategy.run(lambda half: layer(half, training=True), (halves,)))()
    expected = inputs.numpy().astype(np.float64).var((0, 1, 2))
    np.testing.assert_allclose(layer.moving_variance.numpy(), expected, rtol=1e-3)


def test_frozen_norm_stays_frozen():
    layer = layers.FrozenBatchNormalization()
    inputs = tf.random.normal((2, 4, 4, 3), mean=5)
    before = layer(inputs)
    layer.trainable = True
    np.testing.assert_array_equal(layer(inputs, training=True), before)
    assert layer.trainable_weights == []


def test_a_model_uses_them_by_default_and_equals_its_stock_self():
    model = liven(models.DeepLabV3(3, models.ResNetMini(output_stride=16), filters=8, dropout=0))
    images = tf.constant(labelled_images(4, (128, 112))[0])
    weights = model.get_weights()

    def step():
        model.set_weights(weights)
        graph = tf.function(lambda: model(images, training=True)).get_concrete_function().graph
        results = values_and_gradients(model, images, training=True)
        kinds = [op.type for op in graph.get_operations()]
        return kinds, results[0], results[2:], [w.numpy() for w in model.non_trainable_weights]

    tuned_ops, *tuned = step()
    with ops.stock_kernels():
        stock_ops, *stock = step()

    assert "FusedBatchNormV3" in set(tuned_ops) - set(stock_ops)
    assert stock_ops.count("SpaceToBatchND") > tuned_ops.count("SpaceToBatchND") == 0
    gaps = [relative_gap(*pair) for pair in zip(tuned, stock, strict=True)]
    assert np.less(gaps, [1e-4, 1e-2, 1e-5]).all(), gaps
