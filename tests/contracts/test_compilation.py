"""XLA, our stand-in for a TPU, and half precision change a step by rounding only."""

import re

import numpy as np
import pytest
import tensorflow as tf

from tests.contracts import cases
from tests.support import processes
from tests.support.tensors import dtype_policy, mirrored, relative_gap
from zoo.engine.optimization.updater import Updater
from zoo.errors import UserError
from zoo.ops import random

TOYS = ["void, dropout, norm and regulariser", "accumulation and steps per call", "toy GAN"]
UNDER_XLA_IN_CI = ["Classifier", "RetinaNet", "DCGAN", "Muon", *TOYS]
BFLOAT16 = [*cases.PICKED_BY_AUTO[1:], "DeepLabV3Plus", "RetinaNet", "MaskRCNN", "DCGAN"]
# One of each family. float16 takes the same casts, and runs on every model.
BFLOAT16_IN_CI = ["MaskDETR", "CascadeMaskRCNN", "PanopticEoMT", "DeepLabV3Plus", "DCGAN"]
# Rounding switches some of their ReLUs, hard pixels or proposals, which adds noise to an update.
NOISY = [name for name in cases.TASK_MODELS if re.search("DeepLab|RFDETR|LiteUNet", name)]


@pytest.mark.parametrize(
    "name", cases.marked([*TOYS, "Muon", *cases.TASK_MODELS], quick=UNDER_XLA_IN_CI)
)
def test_the_step_compiles_under_xla(name):
    outcome = cases.outcome(cases.ALL[name], jit_compile=True)
    assert relative_gap(outcome["loss"], cases.reference(name)["loss"]) < 1e-4
    assert relative_gap(outcome["update"], cases.reference(name)["update"]) < 1e-2


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("devices", ["one", "xla", "mirrored", "mirrored xla"])
@pytest.mark.parametrize("name", cases.marked(TOYS[1:]))
def test_half_precision_on_each_strategy(name, devices, dtype):
    strategy = {"mirrored": mirrored(2), "mirrored xla": mirrored(1)}.get(devices)
    with dtype_policy(f"mixed_{dtype}"):
        outcome = cases.outcome(cases.ALL[name], strategy, jit_compile="xla" in devices)
    assert relative_gap(outcome["loss"], cases.reference(name)["loss"]) < 1e-2
    assert (
        relative_gap(outcome["update"], cases.reference(name)["update"])
        < cases.HALF_TOLERANCES[dtype]
    )


def in_half_precision(name, dtype, **options):
    """Returns the model and its outcome."""
    with dtype_policy(f"mixed_{dtype}"):
        model = cases.built(cases.ALL[name], **options)
        if dtype == "float16":  # Low enough that the one step is not skipped for an overflow.
            for updater in model.trainer.updaters:
                updater.loss_scale.factor.assign(256)
        return model, cases.one_epoch(model, cases.ALL[name])


def assert_differs_by_rounding(update, name, dtype, weights):
    """Compares an update in half precision with that in float32.

    Rounding adds noise that is nearly orthogonal to the true update, so it hardly changes the part
    that points along it. A wrong scale or a lost gradient changes just that part.
    """
    expected = cases.reference(name)["update"]

    def along(found, true):
        return found @ true / (true @ true)

    if dtype == "bfloat16":
        assert along(update, expected) == pytest.approx(1, abs=0.3 if "RFDETR" in name else 0.15)
        assert relative_gap(update, expected) < (0.45 if name in NOISY else 0.3)
        return
    assert along(update, expected) == pytest.approx(1, abs=0.05)
    assert relative_gap(update, expected) < (0.3 if name in NOISY else 0.06)
    ends = np.cumsum([np.prod(weight.shape, dtype=int) for weight in weights])[:-1]
    for weight, found, true in zip(
        weights, np.split(update, ends), np.split(expected, ends), strict=True
    ):
        if np.linalg.norm(true) > 1e-3 * np.linalg.norm(expected):
            tolerance = 0.7 if name in NOISY else 0.3
            assert along(found, true) == pytest.approx(1, abs=tolerance), weight.path


@pytest.mark.parametrize(
    ("name", "dtype", "mode"),
    [
        *cases.marked(cases.TASK_MODELS, "float16", "eager", quick=cases.DISTINCT),
        *cases.marked(BFLOAT16, "bfloat16", "eager", quick=BFLOAT16_IN_CI),
        *cases.marked(cases.DISTINCT, "bfloat16", "traced", quick=["Classifier"]),
    ],
)
def test_task_models_in_half_precision(name, dtype, mode):
    model, outcome = in_half_precision(name, dtype, run_eagerly=mode == "eager")
    phase, batch = model.phases()[-1], tf.nest.map_structure(tf.constant, cases.ALL[name].data())
    with dtype_policy(f"mixed_{dtype}"), random.step_scope(*tf.zeros(3, tf.int64)):
        parts = phase.losses(phase.ahead(batch) if phase.ahead else batch)
    assert model.compute_dtype == dtype
    assert {getattr(part, "total", part).dtype for part in parts.values()} == {tf.float32}
    assert relative_gap(outcome["loss"], cases.reference(name)["loss"]) < 2e-2
    assert_differs_by_rounding(outcome["update"], name, dtype, model.trainable_weights)


@pytest.mark.parametrize("name", cases.marked(["DeepLabV3Plus"]))
@pytest.mark.parametrize(
    ("dtype", "fault"),
    [("float16", "scale"), ("float16", "gradient"), ("float16", "loss"), ("bfloat16", "scale")],
)
def test_a_wrong_update_does_not_pass_for_rounding(name, dtype, fault, monkeypatch):
    """On one of the noisy models, whose tolerances are the widest."""
    expected, apply = cases.reference(name)["update"], Updater.apply
    faults = {
        "scale": lambda gradients: [(0.9 if dtype == "float16" else 0.75) * g for g in gradients],
        "gradient": lambda gradients: [*gradients[:-1], None],
        "loss": lambda gradients: gradients,
    }
    monkeypatch.setattr(Updater, "apply", lambda self, g, step: apply(self, faults[fault](g), step))
    options = {"loss_weights": {"auxiliary": 0}} if fault == "loss" else {}
    model, outcome = in_half_precision(name, dtype, run_eagerly=True, **options)
    assert relative_gap(outcome["update"], expected) < 0.7  # The update is not far off as a whole.
    with pytest.raises(AssertionError):
        assert_differs_by_rounding(outcome["update"], name, dtype, model.trainable_weights)


def test_xla_on_cpu_replicas_is_refused():
    with pytest.raises(UserError, match="several CPU replicas"):
        cases.outcome(cases.ALL[TOYS[0]], mirrored(2), jit_compile=True)


@pytest.mark.slow
def test_the_lowered_steps_give_tensorflows_losses_in_jax():
    assert processes.run("-m", "benchmarks.accelerator", "--check").count("in TensorFlow") == 3
