"""Choices that depend on hardware which tests cannot have, and on the step."""

import keras
import pytest

from zoo.config.sections.model import BackboneModelConfig
from zoo.config.sections.runtime import DevicesConfig
from zoo.config.sections.training import ScheduleConfig
from zoo.errors import UserError
from zoo.runs.devices import precision_policy, strategy_kind
from zoo.training import create_backbone
from zoo.training.setup.schedules import create_schedule


@pytest.mark.parametrize(
    ("environment", "settings", "expected"),
    [
        ({}, {}, "auto"),
        ({"TF_CONFIG": "{}"}, {}, "auto"),
        ({"TF_CONFIG": '{"cluster": {}}'}, {}, "multi_worker"),
        ({"TF_CONFIG": '{"cluster": {}}', "TPU_NAME": "local"}, {}, "tpu"),
        ({}, {"tpu": "local"}, "tpu"),
        ({"TPU_NAME": "local"}, {"strategy": "one_device"}, "one_device"),
    ],
)
def test_strategy(environment, settings, expected, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert strategy_kind(DevicesConfig(**settings)) == expected


@pytest.mark.parametrize(
    ("settings", "on_tpu", "gpu", "expected"),
    [
        ({}, False, None, "float32"),
        ({}, False, (6, 1), "float32"),
        ({}, False, (7, 5), "mixed_float16"),
        ({}, False, (9, 0), "mixed_bfloat16"),
        ({}, True, None, "mixed_bfloat16"),
        ({"mixed_precision": False}, True, None, "float32"),
        ({"mixed_precision": True}, False, None, "mixed_bfloat16"),
        ({"dtype": "float16"}, False, (9, 0), "mixed_float16"),
    ],
)
def test_precision(settings, on_tpu, gpu, expected):
    assert precision_policy(DevicesConfig(**settings), on_tpu, gpu) == expected


def test_float16_on_a_tpu_is_refused():
    with pytest.raises(UserError, match="no float16"):
        precision_policy(DevicesConfig(dtype="float16"), True, None)


@pytest.mark.parametrize(
    ("settings", "batch_ratio", "expected"),
    [
        ({"name": "poly"}, 1, {0: 1, 50: 0.5**0.9, 100: 0}),
        ({"name": "cosine", "final_fraction": 0.2}, 1, {0: 1, 50: 0.6, 100: 0.2}),
        ({"name": "constant", "warmup_steps": 4}, 1, {0: 0.25, 3: 1, 99: 1}),
        ({"name": "piecewise", "boundaries": [20, 40]}, 1, {19: 1, 20: 0.1, 40: 0.01}),
        (
            {"name": "piecewise", "boundaries": [20], "warmup_steps": 2},
            0.5,
            {0: 0.125, 39: 0.5, 40: 0.05},
        ),
    ],
)
def test_schedules(settings, batch_ratio, expected):
    schedule = create_schedule(ScheduleConfig(**settings), 1.0, 100, batch_ratio)
    schedule = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(schedule))
    assert {step: float(schedule(step)) for step in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "norm"),
    [({}, "frozen"), ({"backbone_weights": "none"}, "batch"), ({"norm": "batch"}, "batch")],
)
def test_a_pretrained_backbone_keeps_its_statistics_by_default(settings, norm):
    config = BackboneModelConfig(name="DeepLabV3", backbone="ResNetMini", **settings)
    assert create_backbone(config, weights=None).norm == norm
