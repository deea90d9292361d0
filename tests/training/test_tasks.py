"""A task from outside the package, and what the built-in tasks decide."""

from typing import ClassVar

import keras
import pytest
from zoo_recipes import detection_coco, segmentation_voc

from tests.support import detectors, runs
from tests.test_docs import RECIPES
from zoo import evaluation, models, tasks, training
from zoo.config import SegmentationConfig
from zoo.data.demo.panoptic_folders import write_clips
from zoo.runs import load


class CountingConfig(SegmentationConfig):
    recipe: ClassVar[str] = "counting"


class Miscounts(evaluation.SegmentationEvaluator):
    main_score = "miscounts"
    directions: ClassVar = {"miscounts": "min"}
    script = (3.0, 1.0, 2.0)

    def result(self):
        return super().result() | {"miscounts": self.script[self._model.trainer.step // 4 - 1]}


@tasks.register
class Counting(type(tasks.find("segmentation"))):
    config = CountingConfig

    def evaluator(self, config, model):
        return Miscounts(model)


def test_a_task_of_ones_own_keeps_its_lowest_error_and_loads(scenes, tmp_path):
    settings = segmentation_voc.command_line.parse(runs.flags(scenes, tmp_path)).stored()
    segmentation_voc.train(CountingConfig(**settings))
    assert '"epoch": 2' in (tmp_path / "best.json").read_text()
    trained = load(tmp_path)
    assert type(trained.config) is CountingConfig
    assert trained.predict(next(scenes.rglob("*.jpg")))["labels"].shape == (40, 56)


def test_a_run_is_whole_once_it_is_made(scenes, tmp_path):
    runs.train(scenes, tmp_path, "--epochs=1")
    with training.Run(segmentation_voc.command_line.parse(runs.flags(scenes, tmp_path))) as run:
        assert (run.start.step, run.steps_per_epoch, len(run.class_counts)) == (4, 4, 5)
        assert (len(run.dataset.train), len(run.dataset.val)) == (16, 7)


def test_a_runs_detector_file_holds_its_selection(scenes, tmp_path):
    flags = [f"--data_dir={scenes}", f"--model_dir={tmp_path}", "--image_size=32", "--mode=train"]
    flags += [f"--backbone={detectors.Twig.__name__}", "--backbone_weights=none", "--epochs=1"]
    flags += ["--model_kwargs={'filters': 4, 'depth': 0}", "--steps_per_epoch=1"]
    flags += ["--set=inference.score_threshold=0.001", "--set=data.max_objects=7"]
    detection_coco.train(detection_coco.command_line.parse(flags))
    model = keras.saving.load_model(tmp_path / "last.keras")
    assert model.selection == models.Selection(score_threshold=0.001, max_detections=7)


@pytest.mark.parametrize(
    ("task", "setting", "warning", "has_depth"),
    [
        ("panoptic", "data.max_depth=9", "Not used: data.max_depth", False),
        ("panoptic", "data.depth_scale=9", "Not used: data.depth_scale", False),
        ("panoptic", "data.vpq_windows=[2]", "Not used: data.vpq_windows", False),
        ("panoptic", "model.kwargs.max_depth=9", "", True),
        ("video", "data.max_depth=9", "Not used: data.max_depth", False),
    ],
)
def test_depth_settings_are_used_or_named(task, setting, warning, has_depth, tmp_path, caplog):
    write_clips(tmp_path, train=1, val=1, size=(32, 32))
    config = RECIPES[task].parse([f"--data_dir={tmp_path}", f"--set={setting}"])
    dataset = tasks.of(config).open_dataset(config)
    assert ("depth" in dataset.train[0].keys) == has_depth
    assert "".join(caplog.messages).partition(". ")[0] == warning


def test_a_depth_head_without_depth_is_named(scenes, caplog):
    config = RECIPES["panoptic"].parse([f"--data_dir={scenes}", "--set=model.kwargs.max_depth=9"])
    tasks.of(config).open_dataset(config)
    assert "the depth head does not learn" in caplog.text
