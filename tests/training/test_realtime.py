"""`--config=realtime` picks the smallest image size at which the objects show."""

from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.support import runs
from tests.test_docs import RECIPES
from zoo import data
from zoo.config.resolving import resolve_choice
from zoo.training.auto.choice import Problem, fit_realtime


def fitted(size, side, *flags, count=100, preset="realtime"):
    objects = data.Objects.of("", [data.Entry("", (3, 3, 3 + side, 3 + side), 0)], size)
    records = [data.Record(str(n), Path(f"{n}.jpg"), objects=objects) for n in range(count)]
    flags = f"--config={preset}", "--data_dir=.", "--model_name=DenseDetector", *flags
    config = RECIPES["detection"].parse(flags)
    dataset = data.Dataset("", ["a"], records, [])
    choice = fit_realtime(
        config, Problem(config, config.auto, dataset, accelerated=False, open_dataset=None)
    )
    return resolve_choice(type(config), config.auto, choice.preset, dict(choice.settings))


@pytest.mark.parametrize(
    ("size", "side", "is_tiled"),
    [
        ((200, 200), 60, False),
        ((480, 640), 40, False),
        ((3000, 4000), 900, False),
        ((3000, 4000), 70, False),
        ((3000, 4000), 30, True),
        ((24, 2000), 10, True),
    ],
)
def test_objects_stay_in_sight_at_no_more_than_a_cameras_size(size, side, is_tiled):
    config = fitted(size, side)
    zoom = min(np.divide(config.data.image_size, config.data.tile_size or size))
    assert zoom * side >= 8 and bool(config.data.tile_size) == is_tiled
    assert max(config.augment.crop_size) <= max(config.data.image_size) <= 640


def test_the_users_settings_win_and_only_pretrained_layers_are_frozen():
    usual, large = (fitted((480, 640), 40, preset=each) for each in ("realtime", "realtime_large"))
    assert usual.model.freeze == large.model.freeze != [] and usual.augment == large.augment
    assert large.model.kwargs == usual.model.kwargs | {"filters": 128}
    assert large.model.backbone != usual.model.backbone
    flags = "--image_size=128", "--backbone_weights=none", "--set=data.buckets=2"
    own = fitted((480, 640), 40, *flags)
    assert (own.data.image_size, own.augment.crop_size, own.model.freeze) == ((128, 128), None, [])


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["realtime", "realtime_large"])
@pytest.mark.parametrize(
    ("task", "name"),
    [
        ("classification", "Classifier"),
        ("segmentation", "LiteUNet"),
        ("detection", "DenseMaskDetector"),
    ],
)
def test_each_task_trains_resumes_and_exports(task, name, preset, tmp_path):
    options = {"config": preset, "model_dir": tmp_path, "image_size": 64, "steps_per_epoch": 2}
    zoo.train(task, epochs=1, **options)
    model = zoo.train(task, epochs=2, **options)
    assert type(model.model).__name__ == name and len(runs.history(tmp_path)) == 2
    assert model.export("onnx") == tmp_path / "export/onnx/model.onnx"
