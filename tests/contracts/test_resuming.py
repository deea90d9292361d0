"""A trainer's state is all there is: a new model that takes it goes on bit for bit."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.contracts import cases
from tests.support.tensors import dtype_policy


@pytest.mark.parametrize(
    ("name", "policy"),
    [
        *cases.marked([*cases.TASK_MODELS, "stock loss with ignore_class"], "float32"),
        ("accumulation and steps per call", "mixed_float16"),
        ("toy GAN", "mixed_float16"),
    ],
)
def test_state_taken_in_mid_epoch_continues_exactly(name, policy):
    case = cases.ALL[name]
    batches = tf.data.Dataset.from_tensor_slices(case.data()).repeat().batch(cases.BATCH_SIZE)
    with dtype_policy(policy):
        unbroken, resumed = case.build(), case.build()

    states = {}
    keep = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: states.update({batch + 1: unbroken.trainer.state()})
    )
    expected = unbroken.fit(batches, steps_per_epoch=6, callbacks=[keep], verbose=0).history
    resumed.trainer.restore(states[3])
    logs = resumed.fit(batches.skip(3), steps_per_epoch=6, initial_batch=3, verbose=0).history

    assert logs == expected
    np.testing.assert_equal(resumed.trainer.state(), unbroken.trainer.state())
