"""Runs that are stopped, damaged or changed, within this process."""

import errno
import json
import shutil

import keras
import numpy as np
import pytest
from zoo_recipes import segmentation_voc

from tests.support import runs
from tests.support.recipe import steps_seen, witness
from zoo import training
from zoo.errors import Interrupted, UserError
from zoo.runs.directory import RunDirectory

EVERYTHING = (
    *("optimizer.accumulation_steps=3", "optimizer.ema=0.8", "optimizer.global_clipnorm=1"),
    *("checkpoints.every_steps=1", "checkpoints.keep=20", "train.early_stopping_patience=5"),
    *("augment.mosaic=0.7", "augment.copy_paste=0.5", "augment.rotation=20", "cache.images=true"),
)


@pytest.fixture(scope="module")
def unbroken(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    runs.train(scenes, folder / "run", *EVERYTHING, witness(folder / "steps"))
    return folder / "run"


@pytest.fixture
def copy(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "run")


@pytest.fixture
def train(scenes, tmp_path):
    def train(*more, **signal):
        return runs.train(
            scenes, tmp_path / "run", *EVERYTHING, witness(tmp_path / "steps", **signal), *more
        )

    return train


def test_signals_in_mid_epoch_at_its_end_and_after_evaluation(train, unbroken, tmp_path):
    stops = [
        {"send": "SIGINT", "at_step": 2},
        {"send": "SIGTERM", "at_step": 4},
        {"send": "SIGTERM", "at_step": 8, "after_evaluation": True},
    ]
    for stop, saved_step, rows in zip(stops, [2, 4, 9], [None, None, 2], strict=True):
        with pytest.raises(Interrupted):
            train(**stop)
        assert runs.kept_steps(tmp_path / "run")[-1] == saved_step
        assert rows == (len(runs.history(tmp_path / "run")) if rows else None)
    train()
    runs.assert_same_run(tmp_path / "run", unbroken)
    assert steps_seen(tmp_path / "steps") == list(range(1, 13))
    assert "Resuming from step 4" in (tmp_path / "run" / "run.log").read_text()


def test_an_earlier_checkpoint_can_be_named_and_later_ones_are_kept(
    train, copy, unbroken, tmp_path
):
    train("--checkpoint=5")
    runs.assert_same_run(copy, unbroken)
    assert steps_seen(tmp_path / "steps") == list(range(6, 13))
    assert len(list((copy / "checkpoints" / "set_aside_1").iterdir())) == 7
    with pytest.raises(UserError, match=r"or a kept step.*12, 11"):
        train("--checkpoint=99")


def test_damaged_checkpoints_fall_back(train, copy, unbroken, log):
    *_, flipped, cut = sorted((copy / "checkpoints").iterdir())
    cut.write_bytes(cut.read_bytes()[:-100])
    kernel = runs.newest(unbroken).arrays["weights/head/logits/kernel"]
    content = bytearray(flipped.read_bytes())
    content[content.index(b"weights/head/logits/kernel") + 200 + kernel.nbytes // 2] ^= 1
    flipped.write_bytes(content)

    train()
    assert log.text.count("Falling back") == 2 and "Resuming from step 10" in log.text
    runs.assert_same_run(copy, unbroken)


def test_a_run_is_never_silently_begun_again(train, copy):
    for path in (copy / "checkpoints").iterdir():
        path.write_bytes(b"")
    with pytest.raises(UserError, match="Every checkpoint"):
        train()
    shutil.rmtree(copy / "checkpoints")
    with pytest.raises(UserError, match="holds a trained model"):
        train()


def test_a_finished_run_repeats_its_scores_and_more_epochs_go_on(
    train, copy, unbroken, scenes, log
):
    _, scores = runs.train(scenes, copy, *EVERYTHING, witness(steps := unbroken.parent / "steps"))
    assert scores["mean_iou"] == runs.scores(unbroken)["mean_iou"]
    assert f"{scores['mean_iou']:.3f}" in log.text
    assert steps_seen(steps) == list(range(1, 13))

    unbeatable = json.loads((copy / "best.json").read_text()) | {"mean_iou": 0.999}
    (copy / "best.json").write_text(json.dumps(unbeatable))
    train("--epochs=6")
    rows = runs.history(copy)
    assert [row["epoch"] for row in rows] == list("123456")
    assert rows[:3] == runs.history(unbroken)
    assert float(rows[3]["learning_rate"]) == pytest.approx(0.02 * (1 - 5 / 8) ** 0.9)
    assert (copy / "best.keras").read_bytes() == (unbroken / "best.keras").read_bytes()


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ("--model_kwargs={'dropout': 0.5}", "model.kwargs.dropout was None, and is now 0.5"),
        ("--class_names=a,b,c,d,e", r"classes was \['background', .*, and is now \['a', "),
        ("--batch_size=8", r"\(--batch_size\) was 4, and is now 8"),
        ("optimizer.ema=null", "use of optimizer.ema was True"),
    ],
)
def test_a_changed_run_is_refused_with_the_difference(train, copy, unbroken, change, difference):
    with pytest.raises(UserError, match=difference):
        train(change, "--epochs=4")
    assert (copy / "config.yaml").read_text() == (unbroken / "config.yaml").read_text()


def test_a_second_trainer_is_refused(train, copy):
    with RunDirectory(copy).locked("trainer"), pytest.raises(UserError, match="Another trainer"):
        train()


def test_a_full_disk_leaves_the_last_good_checkpoint(train, unbroken, tmp_path, monkeypatch):
    def fill_up(file, **arrays):
        save(file, **arrays)
        if arrays.get("step") == 7:
            file.truncate(100)
            raise OSError(errno.ENOSPC, "full")

    save = np.savez
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fill_up)
        with pytest.raises(UserError, match=r"step_00000007.npz: No space left"):
            train()
    assert sorted((tmp_path / "run" / "checkpoints").iterdir())[-1].name == "step_00000006.npz"
    train()
    runs.assert_same_run(tmp_path / "run", unbroken)


class Poison(keras.callbacks.Callback):
    def __init__(self, at_step):
        super().__init__()
        self.at_step = at_step

    def on_train_batch_end(self, batch, logs=None):
        if self.model.trainer.step == self.at_step:
            self.model.head.weights[0].assign(self.model.head.weights[0] * np.nan)


@pytest.mark.parametrize(
    ("step", "cause"), [(6, "step 7: loss is nan"), (8, "step 8: head/logits/kernel")]
)
def test_divergence_stops_the_run_and_spoils_no_file(scenes, tmp_path, step, cause):
    with pytest.raises(UserError, match=f"{cause}.*checkpoint of step 4 is intact"):
        runs.train(
            scenes, tmp_path, f"train.callbacks=[{{name: Poison, kwargs: {{at_step: {step}}}}}]"
        )
    assert runs.kept_steps(tmp_path) == [0, 4]
    assert all(
        np.isfinite(w).all() for w in keras.saving.load_model(tmp_path / "last.keras").get_weights()
    )


class Restoring(keras.callbacks.EarlyStopping):
    def __init__(self):
        super().__init__("loss", min_delta=9, patience=3, restore_best_weights=True)


@pytest.mark.slow
def test_stock_callbacks_keep_their_state(scenes, tmp_path):
    stock = (
        "{name: ReduceLROnPlateau, kwargs: {monitor: loss, min_delta: 9, patience: 2}}, "
        "{name: Restoring}"
    )
    settings = (
        "--epochs=9",
        "schedule.name=constant",
        "schedule.warmup_steps=0",
        "checkpoints.keep=9",
        f"train.callbacks=[{stock}]",
    )
    whole, _ = runs.train(scenes, tmp_path / "whole", *settings)
    shutil.copytree(tmp_path / "whole", tmp_path / "resumed")
    resumed, _ = runs.train(scenes, tmp_path / "resumed", *settings, "--checkpoint=8")

    rates = [float(row["learning_rate"]) for row in runs.history(tmp_path / "whole")]
    assert rates == pytest.approx([0.02, 0.02, 0.02, 0.002])
    runs.assert_same_run(tmp_path / "resumed", tmp_path / "whole")
    np.testing.assert_equal(resumed.get_weights(), whole.get_weights())


@pytest.mark.slow
def test_a_new_constant_rate_takes_effect(scenes, tmp_path):
    constant = ("--mode=train", "schedule.name=constant", "schedule.warmup_steps=0")
    runs.train(scenes, tmp_path, *constant, "--epochs=1")
    runs.train(scenes, tmp_path, *constant, "--epochs=2", "--learning_rate=0.001")
    runs.train(scenes, tmp_path, *constant, "--epochs=3", "schedule.name=cosine")
    rates = [float(row["learning_rate"]) for row in runs.history(tmp_path)]
    assert rates == pytest.approx([0.02, 0.001, 0], abs=1e-8)


def test_a_run_that_took_no_step_binds_no_setting(scenes, unbroken, tmp_path):
    with pytest.raises(UserError, match="unknown loss"):
        runs.train(scenes, tmp_path, "loss.weights.auxiliary=1")
    runs.train(scenes, tmp_path, "--epochs=1", "--batch_size=8", f"--initial_checkpoint={unbroken}")
    assert "Initial weights from" in (tmp_path / "run.log").read_text()


def test_a_begun_run_keeps_its_true_start_and_compares_like_with_like(train, copy, unbroken, log):
    train("--epochs=4", "--backbone_weights=imagenet", "evaluation.max_images=2")
    assert "has begun already" in log.text
    assert "backbone_weights: null" in (copy / "config.yaml").read_text()
    assert json.loads((copy / "best.json").read_text())["images"] == 2
    (former,) = copy.glob("best_at_step_*.keras")
    assert former.read_bytes() == (unbroken / "best.keras").read_bytes()


@pytest.mark.slow
def test_a_begun_run_keeps_the_norm_that_its_start_chose(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(runs.Stump, "pretrained_norm", "frozen")
    runs.train(scenes, tmp_path, "model.norm=null", "--epochs=1")
    model, _ = runs.train(scenes, tmp_path, "model.norm=null", "--backbone_weights=imagenet")
    assert model.backbone.get_layer("stem_norm").trainable


def test_a_setting_that_is_newer_than_the_best_model_does_not_unseat_it(train, copy):
    best = json.loads((copy / "best.json").read_text())
    del best["conditions"]["inference.flip"]
    (copy / "best.json").write_text(json.dumps(best))
    train("--epochs=4")
    assert not list(copy.glob("best_at_step_*"))


@pytest.mark.parametrize(
    ("part", "expected"), [("null", None), ("backbone", None), ("head", "imagenet")]
)
def test_the_backbone_is_pretrained_unless_it_is_loaded(part, expected, scenes, unbroken, tmp_path):
    start = f"--initial_checkpoint={unbroken}", f"initial.only={part}"
    flags = runs.flags(scenes, tmp_path, "--backbone_weights=imagenet", *start)
    with training.Run(segmentation_voc.command_line.parse(flags)) as run:
        assert run.backbone_weights == expected
