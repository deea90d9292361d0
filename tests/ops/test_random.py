import numpy as np
import pytest
import scipy.stats
import tensorflow as tf

from zoo.ops import random


def draws(sampler, shape, seed=1, step=0, first=0):
    with random.step_scope(*(tf.constant(each, tf.int64) for each in (seed, step, first))):
        return sampler(shape), sampler(shape)


@pytest.mark.parametrize("sampler", [random.uniform, random.normal])
@pytest.mark.parametrize("shape", [(), (3,), (5, 7, 3), (40, 40, 16)])
def test_a_sample_gets_the_same_values_in_any_part_of_the_batch(sampler, shape):
    whole, _ = draws(sampler, (5, *shape))
    np.testing.assert_array_equal(draws(sampler, (2, *shape), first=3)[0], whole[3:])


@pytest.mark.parametrize(("sampler", "law"), [(random.uniform, "uniform"), (random.normal, "norm")])
def test_seeds_steps_draws_and_samples_are_independent(sampler, law):
    shape = (2, 3000)
    rows = np.concatenate(
        [*draws(sampler, shape), *draws(sampler, shape, seed=2), *draws(sampler, shape, step=1)]
    )
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 0.08
    assert scipy.stats.kstest(rows.ravel(), law).pvalue > 0.001


def test_drawing_outside_a_step_is_an_error():
    with pytest.raises(RuntimeError, match="inside `fit`"):
        random.uniform((1,))
