"""The same batch and seed give the same update and logs, however the batch is shared out."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from tests.contracts import cases, real
from tests.support import processes
from tests.support.tensors import dtype_policy, mirrored, relative_gap
from zoo import losses

# The others step eagerly on replicas, and are traced in the slow test on workers.
TRACED_IN_CI = ["Classifier", "RetinaNet", "DCGAN"]
TRACED_SLOWLY = ["MaskDETR", "DenseMaskDetector", "CascadeMaskRCNN", "PanopticEoMT"]
EAGER = [name for name in cases.TASK_MODELS if name not in TRACED_IN_CI]
# One of each family. On four replicas, one replica has no object or only void pixels.
ON_FOUR = [
    *("DeepLabV3Plus", "RetinaNet", "CascadeMaskRCNN", "MaskDETR", "RFDETRSeg"),
    *("PanopticEoMT", "ViPDeepLab", "WGANGP", "CycleGAN"),
]
WITH_AN_IDLE_REPLICA = ["void, dropout, norm and regulariser", "last batch of one"]

ON_WORKERS_SLOWLY = [name for name in cases.ALL if name not in cases.ON_WORKERS_IN_CI]


def on_one_device(name):
    return cases.reference(name, "float64")


def largest_gap(outcome, reference):
    assert outcome.keys() == reference.keys()
    gaps = [relative_gap(outcome[key], reference[key]) for key in reference]
    print(f"largest gap: {np.max(gaps):.1e}")
    return np.max(gaps)


def on_two_workers(folder, *arguments):
    with (
        processes.workers("-m", "tests.contracts.worker", folder, *arguments) as workers,
        ThreadPoolExecutor() as pool,
    ):
        # Both are read at once, because a worker whose pipe is full would hold up the other.
        list(pool.map(functools.partial(processes.finish, patience=1800), workers))
    return lambda name: [dict(np.load(folder / f"{name}-{index}.npz")) for index in range(2)]


@pytest.fixture(scope="module")
def workers_outcomes(tmp_path_factory):
    group = functools.cache(lambda kind: on_two_workers(tmp_path_factory.mktemp(kind), kind))
    return lambda name: group("slow" if name in ON_WORKERS_SLOWLY else "quick")(name)


@pytest.mark.parametrize(
    ("name", "replicas"),
    # The quick test on workers already shares these batches out in two.
    [
        *cases.marked(cases.ENGINE_FEATURES, 2, quick=()),
        *cases.marked(cases.ENGINE_FEATURES, 4, quick=WITH_AN_IDLE_REPLICA),
    ],
)
def test_replicas_equal_one_device(name, replicas):
    with dtype_policy("float64"):
        outcome = cases.outcome(cases.ALL[name], mirrored(replicas))
    assert largest_gap(outcome, on_one_device(name)) < 1e-6


@pytest.mark.parametrize(
    ("name", "replicas", "mode"),
    [
        *cases.marked(EAGER, 2, "eager", quick=cases.DISTINCT),
        *cases.marked([*TRACED_IN_CI, *TRACED_SLOWLY], 2, "traced", quick=TRACED_IN_CI),
        *cases.marked(ON_FOUR, 4, "eager", quick=()),
    ],
)
def test_a_task_model_on_replicas_equals_one_device(name, replicas, mode):
    case = cases.ALL[name]
    with dtype_policy("float64"):
        model = cases.built(case, mirrored(replicas), run_eagerly=mode == "eager")
        start = model.trainer.state()
        outcome = cases.one_epoch(model, case)
        # A graph runs its ops in any order, and must still repeat itself.
        if not model.run_eagerly:
            end = model.trainer.state()
            model.trainer.restore(start)
            cases.one_epoch(model, case)
            np.testing.assert_equal(model.trainer.state(), end)
    assert largest_gap(outcome, on_one_device(name)) < 1e-6


@pytest.mark.parametrize(
    "name",
    [
        *cases.ON_WORKERS_IN_CI,
        *(pytest.param(n, marks=pytest.mark.slow) for n in ON_WORKERS_SLOWLY),
    ],
)
def test_workers_equal_one_device(name, workers_outcomes):
    for outcome in workers_outcomes(name):
        assert largest_gap(outcome, on_one_device(name)) < 1e-6


@pytest.mark.parametrize("dtype", cases.HALF_TOLERANCES)
def test_workers_in_half_precision(dtype, workers_outcomes):
    expected = on_one_device("accumulation and steps per call")["update"]
    first, second = (outcome["update"] for outcome in workers_outcomes(dtype))
    np.testing.assert_array_equal(first, second)
    assert relative_gap(first, expected) < cases.HALF_TOLERANCES[dtype]


def test_a_normaliser_per_replica_fails():
    class MeanOfMeans(losses.PixelCrossEntropy):
        def term(self, *arguments):
            total, count = super().term(*arguments)
            return losses.LossTerm(total / count, tf.ones_like(count))

    with dtype_policy("float64"):
        wrong = cases.Case(cases.toy(loss=MeanOfMeans()))
        alone, shared = cases.outcome(wrong), cases.outcome(wrong, mirrored(2))
    assert largest_gap(alone, on_one_device("void, dropout, norm and regulariser")) < 1e-6
    assert largest_gap(shared, alone) > 0.1


@pytest.mark.slow
def test_a_real_model_in_float32_on_replicas_and_on_workers(voc2007, tmp_path):
    case = real.case(voc2007)
    reference = cases.outcome(case)
    on_replicas = [cases.outcome(case, mirrored(replicas)) for replicas in (2, 4)]
    for outcome in *on_replicas, *on_two_workers(tmp_path, "real", voc2007)("real"):
        assert largest_gap(outcome, reference) < 2e-2
