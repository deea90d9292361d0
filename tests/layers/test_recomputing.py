import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.contracts import cases
from tests.support.tensors import mirrored
from zoo import models, ops
from zoo.errors import UserError


def deeplab(recompute):
    def build():
        backbone = models.ResNetMini(output_stride=16, recompute=recompute)
        return cases.compiled(models.DeepLabV3Plus(3, backbone, filters=8, atrous_rates=(1,)))

    return cases.Case(build)


@pytest.mark.parametrize("replicas", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_recomputing_changes_no_update_and_no_statistic(replicas):
    strategy = mirrored(replicas) if replicas > 1 else None
    kept, recomputed = (cases.outcome(deeplab(each), strategy) for each in (False, True))
    for name in kept:
        np.testing.assert_allclose(recomputed[name], kept[name], rtol=1e-3, atol=1e-5)


@pytest.mark.slow
@ops.stock_kernels()  # The tuned ones add convolutions to the graph that are never run.
def test_the_backward_pass_runs_each_convolution_again():
    def convolutions(backbone):
        @tf.function(autograph=False)
        def gradients():
            with tf.GradientTape() as tape:
                features = backbone.features(tf.zeros((2, 32, 32, 3)), training=True)["P5"]
            return tape.gradient(features, backbone.trainable_weights)

        operations = gradients.get_concrete_function().graph.get_operations()
        return sum(each.type == "Conv2D" for each in operations)

    stored = keras.saving.serialize_keras_object(models.ResNetMini(recompute=True))
    reloaded = keras.saving.deserialize_keras_object(stored)
    assert convolutions(reloaded) == 2 * convolutions(models.ResNetMini())


def test_a_model_that_cannot_recompute_says_so():
    with pytest.raises(UserError, match="cannot recompute"):
        models.MotionDeepLab(2, models.ResNetMini(recompute=True), things=[1], filters=8)
