"""Each side learns alone, and the losses, norms and augmentation do what the papers say."""

import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import gans
from zoo import layers, losses, models
from zoo.errors import UserError
from zoo.losses import adversarial
from zoo.models.gan.history import AdaptiveProbability, FakePool
from zoo.ops import random
from zoo.ops.image.diffaugment import diff_augment


def step_scope(number=0):
    return random.step_scope(*tf.constant([0, number, 0], tf.int64))


def changed_by_training(model, name):
    before = {id(weight): weight.numpy() for weight in model.weights}
    model.train_on_batch(gans.batch(name, 4))
    return {
        side: [not np.array_equal(w.numpy(), before[id(w)]) for w in getattr(model, side).weights]
        for side in ("generator", "discriminator")
    }


@pytest.mark.parametrize("name", ["DCGAN", "SNGAN", "CycleGAN"])
@pytest.mark.parametrize("side", ["generator", "discriminator"])
def test_a_phase_changes_nothing_of_the_other_network(name, side):
    model = gans.model(name)
    model.compile(run_eagerly=True)
    judging, generating = model.phases()
    judging = dataclasses.replace(judging, parts=model._parts)  # So it makes its own fakes.
    model.phases = lambda: [generating if side == "generator" else judging]
    changed = changed_by_training(model, name)
    assert np.mean(changed.pop(side)) > 0.5 and not any(*changed.values())


@pytest.mark.parametrize(("name", "shared"), [("DCGAN", True), ("SNGAN", False)])
def test_a_step_counts_only_a_networks_own_passes_in_its_statistics(name, shared):
    seen = []

    def network(shape, *rest):
        ones = keras.layers.Dense(1, kernel_initializer="zeros", bias_initializer="ones")
        norm = keras.layers.BatchNormalization(momentum=0.5, name="norm")
        return keras.Sequential([keras.Input(shape), keras.layers.Flatten(), ones, norm, *rest])

    def note(noise):
        seen.append(noise.numpy())
        return noise

    maker = network((2,), keras.layers.Dense(4), keras.layers.Reshape((2, 2, 1)))
    generator = keras.Sequential([keras.Input((2,)), keras.layers.Lambda(note, (2,)), maker])
    discriminator = network((2, 2, 1))
    model = getattr(models, name)(generator, discriminator, discriminator_steps=1)
    model.compile(keras.optimizers.SGD(0.0), keras.optimizers.SGD(0.0), run_eagerly=True)
    model.train_on_batch(np.zeros((4, 2, 2, 1), np.uint8))
    # Each pass halves the way from 0 to 1: one for the generator, two for real and fake images.
    means = [each.get_layer("norm").moving_mean.numpy().item() for each in (maker, discriminator)]
    assert means == [0.5, 0.75]
    assert len({noise.tobytes() for noise in seen}) == (1 if shared else 2)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("non_saturating", (np.log(4 / 3), np.log(4), np.log(4 / 3))),
        ("least_squares", ((np.log(3) - 1) ** 2, np.log(3) ** 2, (np.log(3) - 1) ** 2)),
        ("hinge", (0, 1 + np.log(3), -np.log(3))),
        ("wasserstein", (-np.log(3), np.log(3), -np.log(3))),
    ],
)
def test_adversarial_losses_at_odds_of_three(name, expected):
    parts = adversarial.find_adversarial_loss(name)
    np.testing.assert_allclose([part(tf.math.log(3.0)) for part in parts], expected, rtol=1e-5)


def test_penalties_of_a_quadratic_judge():
    images = tf.reshape([[3.0, 4.0], [0.0, 1.0]], (2, 1, 2, 1))

    def discriminator(images):  # Its gradient is the image.
        return tf.reduce_sum(images**2, (1, 2)) / 2

    np.testing.assert_allclose(
        adversarial.gradient_penalty(discriminator, images), [16, 0], atol=1e-6
    )
    np.testing.assert_allclose(adversarial.r1_penalty(discriminator, images), [12.5, 0.5])


@pytest.mark.parametrize(
    ("penalty", "factor"), [("r1", 0.9), ("gradient_penalty", 1 - 0.2 * 3 / 4)]
)
def test_a_penalty_alone_moves_the_weights_as_calculus_says(penalty, factor):
    discriminator = keras.Sequential(
        [keras.Input((8, 8, 1)), keras.layers.Flatten(), keras.layers.Dense(1)]
    )
    discriminator.weights[0].assign(np.full((64, 1), 0.5))  # A slope of 4 everywhere.
    model = models.DCGAN(models.dcgan_generator((8, 8, 1), filters=2), discriminator)
    model.compile("sgd", keras.optimizers.SGD(0.1), loss_weights={"real": 0, "fake": 0, penalty: 1})
    model.train_on_batch(np.zeros((4, 8, 8, 1), np.uint8))
    np.testing.assert_allclose(discriminator.weights[0], 0.5 * factor, rtol=1e-5)


def test_spectral_norm_divides_by_the_largest_singular_value_and_differentiates_it():
    layer, identity = layers.SpectralDense(3, use_bias=False), tf.eye(5)
    for _ in range(200):
        layer(identity, training=True)
    stored = layer.direction.numpy()
    with tf.GradientTape(persistent=True) as tape:
        kernel = tf.convert_to_tensor(layer.kernel)
        ours, exact = layer(identity)[0], (kernel / tf.linalg.svd(kernel)[0][0])[0]
    np.testing.assert_allclose(ours, exact, atol=1e-5)
    gradients = (tape.gradient(each, layer.kernel) for each in (ours, exact))
    np.testing.assert_allclose(*gradients, atol=1e-4)
    np.testing.assert_array_equal(layer.direction, stored)


def test_augmentation_is_off_at_zero_and_treats_a_pair_alike():
    images = tf.random.uniform((16, 8, 12, 3), -1, 1)
    with step_scope():
        np.testing.assert_array_equal(diff_augment([images], 0.0)[0], images)
        first, second = diff_augment([images, images])
    np.testing.assert_array_equal(first, second)
    hidden = np.mean(first.numpy() == 0, axis=(1, 2, 3))
    assert 0.04 < hidden.min() < hidden.max() < 0.5


def test_the_adaptive_probability_follows_the_discriminators_confidence():
    layer, course = AdaptiveProbability(ramp_images=25), []
    for sure in [7, 9, 9, 10, 7]:
        layer.adapt(tf.constant([1.0] * sure + [-1.0] * (10 - sure)))
        course.append(float(layer.probability))
    assert course == pytest.approx([0, 0.4, 0.8, 1, 0.6])


def test_the_pool_fills_and_then_swaps_half():
    pool, shown = FakePool(5, (1, 1, 1)), []
    for number in range(200):
        with step_scope(number):
            shown.append(float(pool.exchange(tf.fill((1, 1, 1, 1), float(number)))[0, 0, 0, 0]))
    assert shown[:5] == [0, 1, 2, 3, 4] and 0.4 < np.mean(shown != np.arange(200)) < 0.6
    assert {*shown[5:], *pool.images.numpy().ravel()} == set(range(200))  # None is lost.


def test_the_averaged_generator_has_averaged_statistics():
    model, course = gans.model("DCGAN"), []
    model.compile(keras.optimizers.SGD(0.1, use_ema=True, ema_momentum=0.75))
    mean = model.generator.get_layer("start_norm").moving_mean
    keep = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: course.append(mean.numpy())
    )
    logs = model.fit(gans.batch("DCGAN"), batch_size=4, callbacks=[keep], verbose=0).history
    np.testing.assert_allclose(mean, 0.75 * 0.25 * course[0] + 0.25 * course[1], rtol=1e-5)
    assert logs["augment_probability"] == [float(model.adaptive.probability)]


@pytest.mark.parametrize("shape", [(28, 28, 1), (32, 32, 3), (64, 96, 3), (128, 128, 1)])
@pytest.mark.parametrize("name", ["DCGAN", "SNGAN"])
def test_sizes(name, shape):
    model = gans.model(name, image_shape=shape, class_names=())
    assert model.generate(model.noise(2)).shape == (2, *shape)


def test_published_sizes():
    # As in the authors' code, apart from the scale and offset of instance norm, and of a bias.
    def kernels(network):
        return sum(weight.numpy().size for weight in network.weights if weight.name == "kernel")

    assert kernels(models.dcgan_generator((64, 64, 3))) == 3_574_784
    assert kernels(models.dcgan_discriminator((64, 64, 3))) == 2_763_776
    assert round(kernels(models.resnet_generator((256, 256, 3))) / 1e6, 1) == 11.4
    assert round(kernels(models.unet_generator((256, 256, 3))) / 1e6, 1) == 54.4


def test_the_way_back_has_weights_of_its_own():
    model = gans.model("CycleGAN")
    assert not np.allclose(model.generator.weights[0], model.generator_back.weights[0])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("DCGAN", {"generator": {"name": "dcgan_generater"}}, "Did you mean dcgan_generator"),
        ("DCGAN", {"generator": {"kwargs": {"filter": 4}}}, "filter.*It takes"),
        ("DCGAN", {"generator": {"name": "unet_generator"}}, "needs a generator of noise"),
        ("DCGAN", {"class_names": ["a", "b"]}, "cannot be conditioned"),
        ("DCGAN", {"image_shape": (30, 30, 3)}, "cannot halve 30x30"),
        ("DCGAN", {"adversarial_loss": "hing"}, "Did you mean hinge"),
        ("Pix2Pix", {"generator": {"name": "dcgan_generator"}}, "generator that takes images"),
        ("WGANGP", {"discriminator": {"kwargs": {"norm": "batch"}}}, "batch norm mixes"),
    ],
)
def test_what_does_not_fit_is_named(name, options, message):
    with pytest.raises(UserError, match=message):
        gans.model(name, **options).compile()


def test_a_pair_of_two_sizes_is_refused():
    with pytest.raises(UserError, match=r"makes \(32, 32, 3\) and .* takes \(64, 64, 3\)"):
        models.DCGAN(models.dcgan_generator((32, 32, 3)), models.dcgan_discriminator((64, 64, 3)))


def test_an_adversarial_loss_cannot_be_registered_twice():
    with pytest.raises(UserError, match="already"):
        losses.register_adversarial_loss("hinge", None)
