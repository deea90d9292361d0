"""A trainer's state is all there is: a new model that takes it goes on bit for bit."""

import keras
import numpy as np
import pytest

from tests.contracts import cases
from tests.support.tensors import dtype_policy
from zoo.engine.loop.batches import untuned


def assert_resumes_exactly(name, stop, steps, **options):
    case = cases.ALL[name]
    batches = untuned(cases.samples(case).repeat().batch(cases.BATCH_SIZE))
    unbroken, resumed = case.build(**options), case.build(**options)

    states = {}
    keep = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: states.update({batch + 1: unbroken.trainer.state()})
    )
    expected = unbroken.fit(batches, steps_per_epoch=steps, callbacks=[keep], verbose=0).history
    resumed.trainer.restore(states[stop])
    rest = batches.skip(stop)
    logs = resumed.fit(rest, steps_per_epoch=steps, initial_batch=stop, verbose=0).history

    assert logs == expected and np.isfinite(logs["loss"]).all()
    np.testing.assert_equal(resumed.trainer.state(), unbroken.trainer.state())


@pytest.mark.parametrize("name", cases.marked(cases.TASK_MODELS, quick=cases.DISTINCT))
def test_eager_steps_continue_exactly(name):
    assert_resumes_exactly(name, stop=1, steps=2, run_eagerly=True)


@pytest.mark.parametrize(
    ("name", "policy"),
    [
        *cases.marked(cases.DISTINCT, "float32", quick=["Classifier"]),
        ("stock loss with ignore_class", "float32"),
        ("accumulation and steps per call", "mixed_float16"),
        ("toy GAN", "mixed_float16"),
    ],
)
def test_traced_steps_continue_exactly(name, policy):
    with dtype_policy(policy):
        assert_resumes_exactly(name, stop=3, steps=6)
