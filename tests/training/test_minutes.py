"""`--minutes`, on a made-up machine whose times are known."""

import shutil
from pathlib import Path

import pytest
import yaml
from zoo_recipes import detection_coco, segmentation_voc

from tests.support import runs
from tests.test_docs import RECIPES
from zoo import tasks, training
from zoo.errors import UserError
from zoo.training import rehearsal
from zoo.training.minutes import Work, fit_to_minutes
from zoo.training.rehearsal import Timing

MACHINE = Timing(start=30, step=0.25, score=0.05, encode=0.5, save=2, stride=14, view_bytes=3e6)
WORK = Work(train=400, val=100, val_tiles=100, usual_steps=2000)


def fitted(*flags):
    dense = "--config=few_labels", "--model_name=DenseDetector", "--data_dir=."
    config = detection_coco.command_line.parse([*dense, *flags])
    return config.with_settings(
        fit_to_minutes(config, config.named_beside_minutes, WORK, MACHINE, spent=60)[0]
    )


def test_the_steps_take_what_is_left():
    config = fitted("--minutes=15")
    # 900 s, less 60 spent, 30 to start, 10 to save, 250 to fill the cache and 25 to score.
    assert (config.train.epochs, config.train.steps_per_epoch) == (5, 525 / 0.25 / 5)
    assert config.data.image_size == (560, 560)


def test_little_time_shrinks_the_images_and_their_crops_unless_a_size_is_named():
    config = fitted("--minutes=5")
    assert (config.data.image_size, config.augment.crop_size) == ((420, 420), (210, 210))
    assert config.train.epochs * config.train.steps_per_epoch >= 300
    assert fitted("--minutes=5", "--image_size=560").data.image_size == (560, 560)


def test_the_users_own_epochs_or_steps_stay():
    assert fitted("--minutes=15", "--epochs=3").train.epochs == 3
    config = fitted("--minutes=15", "--steps_per_epoch=100")
    assert (config.train.epochs, config.train.steps_per_epoch) == (21, 100)
    with pytest.raises(UserError, match="Leave out --epochs or --steps_per_epoch"):
        fitted("--minutes=15", "--epochs=3", "--steps_per_epoch=100")


def test_views_that_do_not_fit_into_the_cache_are_paid_for_at_each_step():
    config = fitted("--minutes=30", "--image_size=560", "--set=cache.gigabytes=0.6")
    # Half of the views fit. Of 1,800 s: 100 as above, 125 to fill the cache, 5 x 55 to score.
    assert config.train.steps_per_epoch == int(1300 / (0.25 + 8 / 2 * 0.5) / 5)


def test_a_copy_of_a_preset_names_no_steps(tmp_path):
    preset = Path(detection_coco.__file__).parent / "configs" / "detection_few_labels.yaml"
    copy = shutil.copy(preset, tmp_path / "mine.yaml")
    assert fitted(f"--config={copy}", "--minutes=15").train == fitted("--minutes=15").train


def test_too_little_time_is_refused_with_a_time_that_will_do():
    with pytest.raises(UserError, match="no time to train") as refusal:
        fitted("--minutes=1")
    assert fitted(str(refusal.value).split()[-3]).train.steps_per_epoch > 10


def test_the_choice_is_stored_repeated_and_extended(scenes, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "zoo")
    timings, rehearse = [], rehearsal.rehearse

    def on_a_slow_machine(*arguments):
        timings.append(rehearse(*arguments))
        return Timing(start=0, step=350, score=0, encode=0, save=0, stride=4)

    monkeypatch.setattr(rehearsal, "rehearse", on_a_slow_machine)
    monkeypatch.setattr("zoo.training.callbacks.stopwatch._SECONDS", 0)
    runs.train(scenes, run := tmp_path / "run", "--minutes=60")
    stored = yaml.safe_load((run / "config.yaml").read_text())["train"]
    assert (stored["epochs"], stored["steps_per_epoch"], stored["minutes"]) == (3, 3, 60)
    assert timings[0].step > 0 and timings[0].score > 0 and "trains for 9 steps" in caplog.text
    assert caplog.text.count("Model: Sprout") == 1

    flags = [f"--config={run / 'config.yaml'}", f"--model_dir={tmp_path / 'again'}"]
    segmentation_voc.train(segmentation_voc.command_line.parse(flags))
    runs.assert_same_run(tmp_path / "again", run)
    runs.train(scenes, run, "--minutes=60")  # With other steps than then, this would be refused.
    segmentation_voc.train(segmentation_voc.command_line.parse([flags[0], "--minutes=100"]))
    assert runs.kept_steps(run)[-1] == 15 and len(timings) == 1


@pytest.mark.slow
@pytest.mark.parametrize("task", RECIPES)
def test_every_recipe_can_be_timed(task, tmp_path):
    config = RECIPES[task].parse(["--minutes=600", f"--model_dir={tmp_path}"])
    script = pytest.importorskip(tasks.find(task).script)
    with training.Run(config, script.train) as run:
        usual = config.train.epochs * (config.train.steps_per_epoch or 1)
        assert run.config.train.epochs * run.steps_per_epoch > usual
    assert not list(tmp_path.glob("*.keras"))
