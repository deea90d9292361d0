import numpy as np
import pytest
import scipy.optimize
import tensorflow as tf

from zoo.ops.detection.assignment import linear_sum_assignment


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("has_ties", [False, True])
def test_it_costs_what_scipys_does(has_ties, jit_compile):
    random = np.random.default_rng(0)
    costs = random.normal(0, 2, (40, 12, 15)).astype(np.float32)
    costs = costs.round() if has_ties else costs
    is_valid = random.uniform(size=(40, 12)) < np.linspace(0, 1.1, 40)[:, None]
    found = tf.function(linear_sum_assignment, jit_compile=jit_compile)(costs, is_valid).numpy()
    for own, valid, owners in zip(costs, is_valid, found, strict=True):
        (columns,) = np.nonzero(owners >= 0)
        assert sorted(owners[columns]) == np.flatnonzero(valid).tolist()
        least = own[valid][scipy.optimize.linear_sum_assignment(own[valid])].sum()
        assert own[owners[columns], columns].sum() == pytest.approx(least, abs=1e-4)


def test_it_ends_on_nan_and_on_more_rows_than_columns():
    costs = tf.fill((1, 5, 3), np.nan)
    assert sorted(linear_sum_assignment(costs, tf.ones((1, 5), bool))[0].numpy()) == [0, 1, 2]
