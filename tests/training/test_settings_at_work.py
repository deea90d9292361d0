"""Each setting does what it says."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from tests.support import runs
from tests.support.tensors import relative_gap
from zoo.errors import UserError
from zoo.runs.checkpoints import Checkpoint

SHORT = ("--epochs=1", "--mode=train", "optimizer.name=sgd")


def initial_weights(model_dir):
    return Checkpoint.read(model_dir / "checkpoints" / "step_00000000.npz").weights()


def changed(model_dir):
    before = initial_weights(model_dir)
    return {
        name for name, v in runs.newest(model_dir).weights().items() if (v != before[name]).any()
    }


@pytest.fixture(scope="module")
def baseline(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline")
    runs.train(scenes, folder, *SHORT, f"--weights_path={folder}/w{{epoch}}.h5")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [
        *("--seed=1", "augment.scales=[1,1]", "augment.flip=false", "augment.color=0.5"),
        *("augment.mosaic=1", "augment.copy_paste=1", "augment.rotation=20"),
        *("augment.vertical_flip=true", "augment.crop_size=48"),
        *("augment.rand_augment=0.5", "loss.weights.dice=3", "loss.weights.cross_entropy=2"),
        *(
            "loss.class_weights=[1,5,5,5,5]",
            "loss.class_weights=balanced",
            "loss.hard_fraction=0.3",
            "data.ignore_label=0",
        ),
        *("optimizer.name=Lion", "optimizer.momentum=0.5", "optimizer.weight_decay=0.1"),
        *("optimizer.kwargs.nesterov=true", "optimizer.clipnorm=0.01", "optimizer.ema=0.9"),
        *("optimizer.backbone_rate_scale=5", "optimizer.reference_batch_size=16"),
        *("schedule.name=cosine", "model.norm=frozen"),
    ],
)
def test_it_changes_the_weights(setting, scenes, baseline, tmp_path):
    more = ["data.num_classes=256"] if "ignore_label" in setting else []
    runs.train(scenes, tmp_path, *SHORT, setting, *more)
    name = "backbone/stem_conv/kernel"
    assert (
        relative_gap(runs.newest(tmp_path).weights()[name], runs.newest(baseline).weights()[name])
        > 1e-4
    )


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ("train.steps_per_call=3", 1e-6),
        ("--strategy=mirrored", 1e-6),
        ("--cpu_replicas=2 train.steps_per_call=2", 1e-5),
        ("--jit_compile", 1e-5),
        ("--mixed_precision", 1e-2),
        pytest.param("devices.dtype=float16 --cpu_replicas=2", 1e-2, marks=pytest.mark.slow),
    ],
)
def test_it_changes_only_the_rounding(settings, tolerance, scenes, baseline, tmp_path):
    model, _ = runs.train(scenes, tmp_path, *SHORT, "--mode=train_and_eval", *settings.split())
    assert (
        relative_gap(runs.newest(tmp_path).weights(), runs.newest(baseline).weights()) < tolerance
    )
    assert model.compute_dtype.endswith("16") == (tolerance == 1e-2)
    assert model.distribute_strategy.num_replicas_in_sync == 1 + ("replicas" in settings)
    assert keras.saving.load_model(tmp_path / "best.keras").backbone.compute_dtype == "float32"


def test_freezing_holds_weights_and_statistics(scenes, baseline, tmp_path):
    runs.train(scenes, tmp_path, *SHORT, "model.freeze=[stem_norm, bias$]")
    assert changed(tmp_path) == {"backbone/stem_conv/kernel", "head/logits/kernel"}
    assert len(changed(baseline)) == 7


def test_what_a_run_writes(scenes, tmp_path, log):
    pattern = tmp_path / "weights_{epoch:02d}_{val_mean_iou:.2f}.h5"
    model, scores = runs.train(
        scenes,
        tmp_path / "run",
        *(f"--weights_path={pattern}", f"--tensorboard_path={tmp_path / 'board'}", "--epochs=5"),
        *(
            "evaluation.every_epochs=2",
            "evaluation.max_images=3",
            "checkpoints.keep=2",
            "optimizer.ema=0.5",
        ),
        *("logging.summary_steps=3", "logging.profile_steps=[2,3]", "loss.weights.dice=1"),
    )
    rows = runs.history(tmp_path / "run")
    scored = {int(row["epoch"]): float(row["val_mean_iou"]) for row in rows if row["val_mean_iou"]}
    assert list(scored) == [2, 4, 5] and scores["images"] == 3
    assert {"cross_entropy_loss", "dice_loss"} < rows[0].keys()
    assert runs.kept_steps(tmp_path / "run") == [16, 20]

    improved = [
        e for e in scored if all(scored[e] > v for earlier, v in scored.items() if earlier < e)
    ]
    names = [f"weights_{epoch:02d}_{scored[epoch]:.2f}.weights.h5" for epoch in improved]
    assert sorted(path.name for path in tmp_path.glob("*.h5")) == names
    assert "end in .weights.h5" in log.text
    last = keras.saving.load_model(tmp_path / "run" / "last.keras")
    np.testing.assert_equal(last.get_weights(), model.get_weights())
    last.load_weights(tmp_path / names[-1])
    np.testing.assert_equal(
        last.get_weights(), keras.saving.load_model(tmp_path / "run" / "best.keras").get_weights()
    )

    train, validation = (
        EventAccumulator(str(tmp_path / "board" / name)).Reload()
        for name in ("train", "validation")
    )
    assert {"loss", "dice_loss", "learning_rate", "steps_per_second"} <= set(
        train.Tags()["tensors"]
    )
    assert [event.step for event in train.Tensors("loss")] == [3, 4, 6, 8, 9, 12, 15, 16, 18, 20]
    assert {"mean_iou", "overlays/scene_0016"} <= set(validation.Tags()["tensors"])
    assert list((tmp_path / "board").rglob("*.xplane.pb"))


def test_early_stopping_finishes_the_run(scenes, tmp_path):
    stalled = (
        "--epochs=9",
        "--learning_rate=1e-12",
        "model.norm=frozen",
        "train.early_stopping_patience=2",
    )
    for _ in range(2):
        runs.train(scenes, tmp_path, *stalled)
        assert len(runs.history(tmp_path)) == 3


def test_a_stock_callback_can_watch_our_scores(scenes, tmp_path):
    stopping = "{name: EarlyStopping, kwargs: {monitor: val_mean_iou, min_delta: 1}}"
    runs.train(scenes, tmp_path, f"train.callbacks=[{stopping}]")
    assert len(runs.history(tmp_path)) == 2


def test_grappler_options_reach_tensorflow(scenes, tmp_path):
    runs.train(scenes, tmp_path, *SHORT, "devices.grappler.debug_stripper=true")
    assert tf.config.optimizer.get_experimental_options()["debug_stripper"]
    tf.config.optimizer.set_experimental_options({"debug_stripper": False})


@pytest.mark.slow
def test_continuous_evaluation_gives_up_after_its_timeout(scenes, tmp_path, log):
    runs.train(scenes, tmp_path, *SHORT, "--epochs=2")
    (tmp_path / "checkpoints" / "step_00000008.npz").unlink()
    for _ in range(2):
        runs.main(
            "--mode=continuous_eval",
            f"--model_dir={tmp_path}",
            "--set=evaluation.timeout_seconds=0.1",
        )
    assert log.text.count("No new checkpoint") == 2
    assert [row["step"] for row in runs.history(tmp_path, "evaluation.csv")] == ["4"]

    first = runs.history(tmp_path, "evaluation.csv")
    runs.train(scenes, tmp_path, *SHORT, "--checkpoint=0", "--learning_rate=0.5")
    runs.main("--mode=continuous_eval", f"--model_dir={tmp_path}")
    (retrained,) = runs.history(tmp_path, "evaluation.csv")
    assert retrained["loss"] != first[0]["loss"]


@pytest.mark.parametrize(
    "source", ["", "last.keras", "w1.weights.h5", "checkpoints/step_00000004.npz"]
)
def test_initial_checkpoint_matches_by_name(source, scenes, baseline, tmp_path, log):
    settings = (
        *SHORT,
        f"--initial_checkpoint={baseline / source}",
        "data.num_classes=6",
        "--backbone_weights=imagenet",
    )
    runs.train(scenes, tmp_path, *settings)
    trained, initial = runs.newest(baseline).weights(), initial_weights(tmp_path)
    copied = {name for name in changed(baseline) if np.array_equal(initial[name], trained[name])}
    assert copied == {name for name in trained if name.startswith("backbone/")}
    assert "2 loaded by class name: head/logits" in log.text
    np.testing.assert_array_equal(initial["head/logits/bias"], [*trained["head/logits/bias"], 0])

    if not source:  # A run that has begun does not read it again, whatever kind of file it is.
        runs.train(scenes, tmp_path, *settings, "--epochs=2")
    assert log.text.count("Initial weights from") == 1


def test_initial_checkpoint_can_leave_out_last_layers(scenes, baseline, tmp_path, monkeypatch):
    settings = (*SHORT, f"--initial_checkpoint={baseline}")
    with pytest.raises(UserError, match="has no instance last layer"):
        runs.train(scenes, tmp_path, *settings, "initial.skip_last_layers=[instance]")
    with pytest.raises(UserError, match="No weight in"):
        other = ("--model_name=DeepLabV3", "--backbone=ResNetMini")
        runs.train(scenes, tmp_path, *settings, *other, "initial.skip_last_layers=[semantic]")

    monkeypatch.setitem(runs.Sprout.last_layers, "instance", "stem_norm/beta")
    runs.train(scenes, tmp_path, *settings, "initial.skip_last_layers=[semantic, instance]")
    trained, initial = runs.newest(baseline).weights(), initial_weights(tmp_path)
    fresh = {name for name in changed(baseline) if not np.array_equal(initial[name], trained[name])}
    assert fresh == {"head/logits/kernel", "head/logits/bias", "backbone/stem_norm/beta"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("--model_name=ResNet18", "Unknown model 'ResNet18'"),
        ("--backbone=Resnet18", "Did you mean ResNet18"),
        ("--num_gpus=1", "GPU that is absent"),
        ("--gpu_devices=0", "GPU that is absent"),
        ("--cpu_replicas=3", "3 replicas cannot share a batch of 4"),
        ("--cpu_replicas=2 --jit_compile", "XLA cannot"),
        ("--strategy=tpu", "needs a TPU"),
        ("--strategy=multi_worker", "TF_CONFIG"),
        ("--model_dir=ftp://host/run", "not a URL"),
        (f"--checkpoint={__file__}", "holds no training state"),
        ("--batch_size=1", "model.norm=frozen"),
        ("--weights_path=w{epok}.h5", "fields are epoch, step, val_mean_iou"),
        ("--model_kwargs={'num_classes':3}", "setting of its own"),
        ("optimizer.name=adamww", "Did you mean adamw"),
        ("optimizer.momentum=0.9", "do not suit adamw"),
        ("model.freeze=[stem_9]", "matches no weight"),
        ("loss.weights.auxiliary=1", "unknown loss, auxiliary"),
        ("loss.class_weights=[1,2]", "2 class weights for 5 classes"),
        ("train.callbacks=[{'name':'EarlyStoping'}]", "Did you mean EarlyStopping"),
        ("train.callbacks=[{'name':'ReduceLROnPlateau'}]", "schedule.name=constant"),
    ],
)
def test_mistakes(settings, message, scenes, tmp_path):
    with pytest.raises(UserError, match=message):
        runs.train(scenes, tmp_path, *settings.split())
