"""Every model suits its task's demo, and a preset may be copied."""

import importlib
import shutil

import pytest

from tests.support.processes import ROOT
from tests.test_docs import RECIPES
from zoo import models, tasks
from zoo.errors import UserError

SCRIPTS = {path.stem.partition("_")[0]: path.stem for path in (ROOT / "recipes").glob("*.py")}
LISTED = [
    (task, name)
    for task in RECIPES
    for name in models.list_models()
    if name in models.__all__ and tasks.find(task).trains(getattr(models, name))
]
# Each of these trains on its whole demo, and must learn it, in its recipe's tests.
LEARN_THEIR_DEMO = [
    *("Classifier", "DeepLabV3", "RetinaNet", "FasterRCNN", "MaskRCNN", "CascadeRCNN"),
    *("DenseDetector", "DenseMaskDetector", "OrientedDetector", "KeypointDetector"),
    *("PanopticDeepLab", "MotionDeepLab", "ViPDeepLab", "CycleGAN"),
]
PRESETS = sorted((ROOT / "recipes" / "configs").glob("*.yaml"))


@pytest.mark.parametrize(
    ("task", "name"),
    [
        pytest.param(task, name, marks=[pytest.mark.xdist_group(name), pytest.mark.slow])
        for task, name in LISTED
        if name not in LEARN_THEIR_DEMO
    ],
)
def test_a_listed_model_trains_on_its_demo(task, name, tmp_path):
    recipe = importlib.import_module(f"zoo_recipes.{SCRIPTS[task]}")
    flags = ["--epochs=1", "--steps_per_epoch=1", "--set=evaluation.max_images=2"]
    config = recipe.command_line.parse([f"--model_name={name}", f"--model_dir={tmp_path}", *flags])
    model, scores = recipe.train(config)
    assert type(model).__name__ == name and scores["images"] == 2


@pytest.mark.parametrize("path", PRESETS, ids=lambda path: path.stem)
def test_a_copy_of_a_preset_means_what_the_preset_does(path, tmp_path, caplog):
    task, _, preset = path.stem.partition("_")
    copy = shutil.copy(path, tmp_path)
    folder = {"output"} if "realtime" in preset else None  # These name it before they see the data.
    for name in (name for own, name in LISTED if own == task):
        flags = [f"--model_name={name}", f"--data_dir={tmp_path}", "--set=optimizer.name=adam"]
        by_name, by_file = (RECIPES[task].parse([f"--config={c}", *flags]) for c in (preset, copy))
        assert by_file.model_dump(exclude=folder) == by_name.model_dump(exclude=folder)
    assert not any("per_model" in message for message in caplog.messages)


def test_per_model_takes_whole_names_and_a_file_may_extend_a_preset(tmp_path, caplog):
    (path := tmp_path / "my.yaml").write_text(
        "extends: few_labels\nper_model:\n  RetinaNet, MaskRCNN: {train: {epochs: 77}}"
    )
    configs = [
        RECIPES["detection"].parse([f"--config={path}", f"--model_name={name}"])
        for name in ("MaskRCNN", "CascadeMaskRCNN")
    ]
    assert [each.train.epochs for each in configs] == [77, 5]
    assert configs[0].model.backbone == "DINOv2Small" and "whole names" in caplog.text
    path.write_text("extends: few")
    with pytest.raises(UserError, match="few_labels"):
        RECIPES["detection"].parse([f"--config={path}"])
