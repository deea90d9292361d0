"""Worked examples of one update, on a model whose gradient is 1 for every weight."""

import keras
import numpy as np
import pytest

from tests.support.runs import Stump
from tests.support.tensors import dtype_policy, mirrored
from zoo import models

ONES = np.ones((2, 1), "float32")


class Line(models.Model):
    def __init__(self, **options):
        super().__init__()
        self.slow, self.fast = (
            keras.layers.Dense(1, kernel_initializer="ones", bias_initializer="ones", **options)
            for _ in range(2)
        )
        self(ONES)

    def call(self, x):
        return self.slow(x) + self.fast(x)

    def compute_losses(self, batch, training):
        return {"height": self(batch)}

    def values(self):
        """slow's kernel and bias, then fast's."""
        return [weight.item() for weight in self.get_weights()]


def test_decoupled_decay_spares_biases_and_follows_the_scaled_rate():
    model = Line()
    model.compile(keras.optimizers.SGD(0.1, weight_decay=0.5), learning_rate_scales={"^slow/": 0.1})
    model.train_on_batch(ONES)
    assert model.values() == pytest.approx([1 - 0.005 - 0.01, 0.99, 1 - 0.05 - 0.1, 0.9])


def test_l2_goes_through_momentum_after_clipping():
    model = Line()
    model.compile(keras.optimizers.SGD(0.1, 0.9, clipvalue=0.2), l2=0.5)
    model.fit(ONES, epochs=2, verbose=0)
    first = 0.1 * (0.2 + 0.5)
    kernel = 1 - first - (0.9 * first + 0.1 * (0.2 + 0.5 * (1 - first)))
    assert model.values() == pytest.approx([kernel, 1 - 0.02 - 0.038] * 2)


def test_the_users_exclusions_from_decay_hold():
    model, optimizer = Line(), keras.optimizers.SGD(0.1, weight_decay=0.5)
    optimizer.exclude_from_weight_decay([model.slow.kernel])
    model.compile(optimizer)
    model.train_on_batch(ONES)
    assert model.values() == pytest.approx([0.9, 0.9, 0.85, 0.9])


def test_regularisers_count_once_on_replicas():
    with mirrored(2).scope():
        model = Line(
            kernel_regularizer=keras.regularizers.L2(0.25),
            activity_regularizer=keras.regularizers.L1(0.1),
        )
        model.compile(keras.optimizers.SGD(0.1))
    logs = model.train_on_batch(ONES, return_dict=True)
    assert logs == pytest.approx({"loss": 4.9, "height_loss": 4, "reg_loss": 2 * (0.25 + 0.2)})
    assert model.values() == pytest.approx([1 - 0.1 * 1.6, 1 - 0.1 * 1.1] * 2)


def test_accumulation_waits_and_then_takes_the_mean():
    model = Line()
    model.compile(keras.optimizers.SGD(0.1, gradient_accumulation_steps=2))
    model.train_on_batch(ONES)
    assert model.values() == [1, 1, 1, 1]
    model.train_on_batch(3 * ONES)
    assert model.values() == pytest.approx([0.8, 0.9] * 2)
    assert int(model.optimizer.iterations) == 1


@pytest.mark.parametrize("replicas", [1, 2])
def test_an_overflow_skips_the_update_and_halves_the_scale(replicas):
    with dtype_policy("mixed_float16"), mirrored(replicas).scope():
        model = Line()
        model.compile(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1), 2.0**14, 2))
    scale = model.trainer.updaters[0].loss_scale.factor
    model.train_on_batch(np.float32([[1], [100]]))  # On two replicas, only the second overflows.
    assert (model.values(), scale.numpy()) == ([1, 1, 1, 1], 2**13)
    model.fit(ONES, epochs=2, verbose=0)
    assert (model.values(), scale.numpy()) == (pytest.approx([0.8] * 4), 2**14)


def test_averaged_weights_are_lent_and_given_back():
    model = Line()
    model.compile(keras.optimizers.SGD(0.1, use_ema=True, ema_momentum=0.75))
    model.train_on_batch(ONES)
    model.train_on_batch(ONES)
    latest = model.values()
    with model.averaged_weights():
        assert model.values() == pytest.approx([0.75 * 0.9 + 0.25 * 0.8] * 4)
    assert model.values() == latest == pytest.approx([0.8] * 4)


@pytest.mark.slow
def test_a_constant_loss_stays_constant_over_many_steps():
    with mirrored(2).scope():
        model = Line()
        model.compile(keras.optimizers.SGD(0.0), steps_per_execution=100)
    assert model.fit(np.ones((4000, 1), "float32"), batch_size=2, verbose=0).history["loss"] == [4]


def test_a_state_copies_no_weight_and_yet_stays_as_it_was():
    model = models.Classifier(2, Stump())
    model.compile(keras.optimizers.Adam())
    state, again = model.trainer.state(), model.trainer.state()
    name = next(key for key in state if key.endswith("logits/bias"))
    assert np.shares_memory(state[name], again[name])
    model.head.get_layer("logits").bias.assign_add([1, 1])
    assert state[name].tolist() == [0, 0] and model.trainer.state()[name].tolist() == [1, 1]
