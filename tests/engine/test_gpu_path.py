"""What one GPU and several do otherwise than a CPU, as far as a CPU can show it."""

import contextlib
import logging

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.contracts import cases
from tests.support.tensors import dtype_policy, labelled_images, mirrored, relative_gap
from zoo import data, evaluation, layers, models, ops
from zoo.config.sections.runtime import DevicesConfig
from zoo.engine.loop.batches import Batches
from zoo.engine.sums import RunningSums
from zoo.errors import UserError
from zoo.runs import devices

TOY = cases.ALL["void, dropout, norm and regulariser"]


@pytest.fixture(scope="module")
def on_a_cpu():
    return cases.outcome(TOY)


def is_compiled(model):
    return bool(model.trainer.train_runner.step._jit_compile)


@pytest.mark.parametrize("kernels", ["fused", "stock", "xla", "rows"])
def test_batch_norm_survives_a_large_mean_on_one_replica(kernels, as_on_a_gpu):
    inputs = tf.random.normal((512, 3) if kernels == "rows" else (4, 16, 16, 3), 100, 0.1)
    layer = layers.BatchNormalization(momentum=0, epsilon=1e-9)
    layer.build(inputs.shape)
    with ops.stock_kernels() if kernels in ("stock", "xla") else contextlib.nullcontext():
        outputs = tf.function(lambda: layer(inputs, training=True), jit_compile=kernels == "xla")()
    exact = inputs.numpy().astype(np.float64).reshape(-1, 3)
    np.testing.assert_allclose(np.std(outputs), 1, rtol=0.01)
    np.testing.assert_allclose(layer.moving_variance.numpy(), exact.var(0), rtol=0.01)


@pytest.mark.parametrize("training", [True, False])
def test_without_xla_batch_norm_is_one_kernel_in_half_precision(training, as_on_a_gpu):
    with dtype_policy("mixed_bfloat16"):
        layer = layers.BatchNormalization()
    layer.build((None, 4, 4, 8))
    traced = tf.function(lambda each: layer(each, training=training))
    graph = traced.get_concrete_function(tf.TensorSpec((2, 4, 4, 8), tf.bfloat16)).graph
    on_maps = [op for op in graph.get_operations() if any(t.shape.rank == 4 for t in op.outputs)]
    assert [op.type for op in on_maps] == ["Placeholder", "FusedBatchNormV3", "Identity"]


def test_a_fused_frozen_norm_equals_that_of_keras(as_on_a_gpu):
    inputs, layer = tf.random.normal((2, 4, 4, 3)), layers.FrozenBatchNormalization()
    layer.build(inputs.shape)
    layer.set_weights(np.random.default_rng(0).uniform(0.5, 2, (4, 3)))

    def values_and_gradient():
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = layer(inputs, training=True)
        return outputs, tape.gradient(outputs, inputs)

    stock = ops.stock_kernels()(values_and_gradient)()
    np.testing.assert_allclose(values_and_gradient(), stock, atol=1e-5)


def test_one_gpu_compiles_training_but_not_predict(on_a_cpu, as_on_a_gpu):
    keras.utils.set_random_seed(0)
    model = TOY.build()
    outcome = cases.outcome(cases.Case(lambda: model, TOY.data))
    assert is_compiled(model) and not model.jit_compile
    assert relative_gap(outcome["update"], on_a_cpu["update"]) < 1e-4
    assert not is_compiled(TOY.build(jit_compile=False))


def test_several_gpus_fuse_the_norm_and_make_the_same_update(on_a_cpu, as_on_a_gpu):
    outcome = cases.outcome(TOY, mirrored(2))
    for name in "update", "statistics":
        assert relative_gap(outcome[name], on_a_cpu[name]) < 1e-4


def test_a_step_that_xla_refuses_trains_without_it(as_on_a_gpu):
    class OnTheHost(models.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")

        def call(self, inputs):
            doubled = tf.numpy_function(lambda each: 2 * each, [inputs], tf.float32)
            return self.dense(tf.ensure_shape(doubled, inputs.shape))

    model = OnTheHost()
    model.compile(keras.optimizers.SGD(0.1), "mse")
    with pytest.warns(UserWarning, match="Training without XLA"):
        model.train_on_batch(np.ones((2, 1), "f4"), np.ones((2, 1), "f4"))
    np.testing.assert_allclose(model.dense.kernel.numpy(), [[0.4]])


def test_images_of_any_size_are_not_compiled_size_by_size(as_on_a_gpu):
    model = TOY.build()
    spec = tf.TensorSpec((2, None, None, 3)), tf.TensorSpec((2, None, None), tf.int32)
    batches = tf.data.Dataset.from_generator(lambda: [labelled_images(2)], output_signature=spec)
    model.fit(batches, verbose=0)
    assert model.trainer.step == 1 and not is_compiled(model)


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        (models.Classifier, {"label": [2]}),
        pytest.param(
            models.RetinaNet,
            {"boxes": [[[0, 0, 9, 9.0]]], "classes": [[2]]},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_class_past_the_last_is_refused_though_xla_drops_assertions(kind, labels, as_on_a_gpu):
    model = kind(2, models.ResNetMini())
    model.compile("sgd")
    batch = {"image": np.zeros((1, 32, 32, 3))} | {k: np.array(v) for k, v in labels.items()}
    with pytest.raises(UserError, match="below 2, but one is 2"):
        model.fit(batch, verbose=0)


def test_batches_wait_on_the_device(as_on_a_gpu):
    batches = Batches(tf.distribute.get_strategy(), tf.data.Dataset.range(4).batch(2))
    batches.begin_epoch()
    assert next(batches.iterator).device.endswith("CPU:1")


@pytest.mark.parametrize(("is_watched", "waits"), [(False, 4), (True, 25)])
def test_the_host_waits_for_losses_only_if_a_callback_needs_them(
    is_watched, waits, as_on_a_gpu, monkeypatch
):
    fetched, fetch = [], RunningSums._fetch
    monkeypatch.setattr(
        RunningSums, "_fetch", lambda self: (fetched.append(len(self._waiting)), fetch(self))
    )
    watcher = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: None)
    model = TOY.build(jit_compile=False)
    model.fit(*labelled_images(25, (8, 8)), batch_size=1, callbacks=[watcher] * is_watched)
    assert sum(fetched) == 25 and np.count_nonzero(fetched) == waits


def test_scores_are_without_tf32_and_training_keeps_it(tmp_path):
    Image.new("RGB", (32, 32)).save(tmp_path / "a.png")
    is_on = tf.config.experimental.tensor_float_32_execution_enabled

    class Watching(evaluation.ClassificationEvaluator):
        def update(self, *arguments):
            seen.append(is_on())
            return super().update(*arguments)

    tf.config.experimental.enable_tensor_float_32_execution(True)
    seen, model = [], models.Classifier(2, models.ResNetMini(), image_size=32)
    evaluation.Scorer(Watching(model), [data.Record("a", tmp_path / "a.png", label=0)])()
    assert seen == [False] and is_on()


def test_workers_with_gpus_ask_for_nccl(monkeypatch):
    monkeypatch.setattr(
        tf.distribute,
        "MultiWorkerMirroredStrategy",
        lambda communication_options: communication_options,
    )
    kinds = [devices._connect_to_workers.__wrapped__(each).implementation for each in (True, False)]
    assert [each.name for each in kinds] == ["NCCL", "AUTO"]


@pytest.mark.parametrize(("settings", "warns"), [({}, True), ({"num_gpus": 0}, False)])
def test_a_driver_without_a_usable_gpu_is_said(settings, warns, tmp_path, monkeypatch, caplog):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.setattr(logging.getLogger("zoo"), "propagate", True)
    devices._warn_of_unusable_gpu.cache_clear()
    devices.Devices(DevicesConfig(**settings))
    assert ("TensorFlow can use no GPU" in caplog.text) == warns


def test_a_missing_tpu_names_the_package(monkeypatch):
    def absent(name):
        raise ValueError("no TPU")

    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", absent)
    with pytest.raises(UserError, match="pip install tensorflow-tpu"):
        devices.Devices(DevicesConfig(tpu="local"))
