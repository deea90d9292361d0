"""From `zoo.train` on: thresholds, trials, comparisons, and runs that come from someone else."""

import functools
import json
import logging
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from zoo_recipes import detection_coco

import zoo
from tests.support import detectors, runs
from tests.support.commands import zoo_command
from tests.training.test_finished_run import Page
from zoo import console, files, tasks
from zoo import runs as stored_runs
from zoo.config.flags import of_keywords
from zoo.errors import UserError
from zoo.reporting import run_files
from zoo.reporting.drawing.detections import draw_objects
from zoo.reporting.drawing.resizing import for_report
from zoo.runs.locating import locate
from zoo.runs.model_files import save_model
from zoo.training.best_model import store_new_scores


def detection(*flags):
    detection_coco.main(detection_coco.command_line.parse([str(each) for each in flags]))


@pytest.fixture(scope="module")
def detector(scenes, tmp_path_factory):
    return zoo.train(
        "detection",
        data_dir=scenes,
        model_dir=tmp_path_factory.mktemp("using") / "detector",
        model_kwargs=detectors.small_arguments("RetinaNet"),
        backbone="Twig",
        backbone_weights="none",
        image_size=64,
        batch_size=4,
        epochs=1,
        steps_per_epoch=40,
        learning_rate=0.01,
        settings={"schedule.warmup_steps": 0, "inference.score_threshold": 0.01},
    )


@pytest.fixture(scope="module")
def segmenters(scenes, tmp_path_factory):
    """Two runs in this one process."""
    root = tmp_path_factory.mktemp("using")
    train = functools.partial(zoo.train, "segmentation", scenes, epochs=2, batch_size=4)
    small = {"model_name": "Sprout", "backbone": "Stump", "backbone_weights": "none"}
    for name, rate in ("slow", 0.001), ("<fast>", 0.05):
        train(model_dir=root / name, learning_rate=rate, image_size=32, **small)
    return root / "slow", root / "<fast>"


def test_training_stores_the_thresholds_that_it_shows(detector):
    run = detector.config.output.model_dir
    scores = runs.scores(run)
    assert isinstance(detector, zoo.TrainedModel) and detector.threshold == scores["threshold"] > 0
    for name in "best", "last":
        assert (
            keras.saving.load_model(run / f"{name}.keras").thresholds.overall == detector.threshold
        )
    details, texts = json.loads((run / "details.json").read_text()), Page(run / "report.html").texts
    assert {f"{scores['recall']:.3f}", "(background)", "Misses and false alarms"} <= set(texts)
    assert "flatters" in scores["note"]
    alarms = {each["class"]: each["false_alarms"]["count"] for each in details["mistakes"]}
    for label, name in enumerate(detector.class_names):
        column = [row[label] for row in details["confusion"]]
        assert alarms.get(name, 0) == sum(column) - column[label]


def test_every_way_in_applies_the_stored_thresholds(detector, scenes, tmp_path):
    run, photo = detector.config.output.model_dir, scenes / "JPEGImages/scene_0001.jpg"
    everything, expected = detector.predict(photo, threshold=0.01), detector.predict(photo)
    limits = np.array(detector.model.thresholds.of_classes(len(detector.class_names)))
    is_kept = everything["scores"] > limits[everything["classes"]]
    np.testing.assert_array_equal(expected["boxes"], everything["boxes"][is_kept])
    assert 0 < is_kept.sum() < len(is_kept) and stored_runs.load is zoo.load

    def count(*flags):
        places = f"--input={photo}", f"--output_dir={tmp_path}"
        detection("--mode=predict", f"--model_dir={run}", *places, *flags)
        return len(json.loads((tmp_path / "detections.json").read_text()))

    assert count(f"--config={run / 'config.yaml'}") == is_kept.sum()
    overlay = np.asarray(Image.open(tmp_path / "scene_0001_overlay.jpg"))
    files.write_jpeg(tmp_path / "expected.jpg", expected.plot())
    np.testing.assert_array_equal(overlay, Image.open(tmp_path / "expected.jpg"))
    assert count("--set=inference.score_threshold=0.01") == len(is_kept)


def test_the_runs_pictures_show_what_predict_finds(detector, scenes):
    run = detector.config.output.model_dir
    name = (scenes / "ImageSets/Segmentation/val.txt").read_text().split()[0]
    result = detector.predict(scenes / f"JPEGImages/{name}.jpg")
    expected = draw_objects(
        for_report(result.image), result.instances(), detector.class_names, result.size
    )
    picture = np.asarray(Image.open(run / "overlays" / f"{name}.png"))
    at_the_right = picture[:, -expected.shape[1] :]
    tops = range(len(picture) - len(expected) + 1)
    assert result.names and any(
        (at_the_right[top:][: len(expected)] == expected).all() for top in tops
    )


def test_a_model_file_needs_no_training_settings(detector, tmp_path):
    path = shutil.copy(detector.config.output.model_dir / "best.keras", tmp_path)
    config = locate(path, of_keywords({"mode": "predict"}, None))[1]
    assert config.data.image_size == (64, 64) and not config.data.has_source
    assert not {"train", "optimizer", "output"} & type(config).model_fields.keys()


def test_evaluating_gives_a_model_the_thresholds_that_it_lacks(detector, tmp_path):
    run = shutil.copytree(detector.config.output.model_dir, tmp_path / "run")
    older = keras.saving.load_model(run / "best.keras")
    older.thresholds = None
    save_model(older, run / "best.keras")
    model = zoo.load(run)
    assert model.threshold == 0.01
    scores = model.evaluate(output_dir=tmp_path / "scores")
    assert scores == runs.scores(tmp_path / "scores") and scores["ap"] == runs.scores(run)["ap"]
    assert model.threshold == zoo.load(run).threshold == detector.threshold
    assert scores["threshold_source"] == "chosen"


def test_each_correction_of_the_labels_keeps_the_thresholds_before_it(detector, tmp_path):
    run = shutil.copytree(detector.config.output.model_dir, tmp_path / "run")
    config = zoo.load(run).config
    for threshold in 0.7, 0.8:
        earlier = run_files.contents(run / "best.json")
        store_new_scores(tasks.of(config), earlier, earlier | {"threshold": threshold}, config)
    kept = [keras.saving.load_model(path) for path in sorted(run.glob("best*.keras"))]
    assert [model.thresholds.overall for model in kept] == [0.8, detector.threshold, 0.7]


def test_a_runs_thresholds_are_not_tuned_again(detector, tmp_path):
    run = shutil.copytree(detector.config.output.model_dir, tmp_path / "run")
    own = (run / "metrics.json").read_text()
    scores = zoo.load(run).evaluate(settings={"data.val_split": "train"})
    assert (scores["threshold"], scores["threshold_source"]) == (detector.threshold, "stored")
    assert zoo.load(run, threshold=0.02).evaluate()["threshold"] == 0.02
    assert (run / "metrics.json").read_text() == own
    assert zoo.load(run).model.thresholds.overall == detector.threshold


@pytest.mark.parametrize(
    ("settings", "threshold"), [(None, None), ({"export.apply_thresholds": False}, 0.01)]
)
def test_an_export_applies_the_thresholds(detector, settings, threshold, scenes, tmp_path):
    path = detector.export(output_dir=tmp_path, settings=settings)
    metadata = json.loads((path / "assets.extra/model.json").read_text())
    assert metadata["thresholds"]["applied"] == (threshold or detector.threshold)
    assert metadata["thresholds"]["best_f1"] == detector.threshold

    expected = detector.predict(scenes / "JPEGImages/scene_0001.jpg", threshold)
    exported = tf.saved_model.load(str(path))
    outputs = exported.serve(expected.image[None])
    count = int(outputs["num_detections"][0])
    assert count == len(expected["scores"]) and not np.any(outputs["detection_scores"][0, count:])
    boxes = outputs["original_boxes"].numpy()[0, :count, [1, 0, 3, 2]].T
    np.testing.assert_allclose(boxes, expected["boxes"], atol=1e-3)


@pytest.mark.slow
def test_a_trial_leaves_the_runs_own_scores(segmenters, scenes, tmp_path):
    run = shutil.copytree(segmenters[0], tmp_path / "run")
    own = {name: (run / name).read_text() for name in ("metrics.json", "report.html")}
    origin = runs.scores(run)["provenance"]
    assert (origin["data"], origin["checkpoint"]) == (str(scenes), "step_00000008.npz")
    runs.main("--mode=eval", f"--model_dir={run}", "--set=inference.flip=true")
    assert {name: (run / name).read_text() for name in own} == own
    (trial,) = (run / "evaluations").iterdir()
    origin = runs.scores(trial)["provenance"]
    assert origin["changed"] == {"inference.flip": True} and origin["checkpoint"] == "best.keras"
    assert "inference.flip=True" in Page(trial / "report.html").texts

    other = shutil.copytree(scenes, tmp_path / "other")
    runs.main("--mode=eval", f"--model_dir={run}", f"--data_dir={other}")
    assert runs.trial_scores(run)["provenance"]["changed"] == {"data.dir": str(other)}
    zoo_command("eval", f"--model={run}", "--checkpoint=last")
    assert runs.trial_scores(run)["provenance"]["changed"] == {"checkpoint": "last"}
    for flags in ["--mode=eval", f"--output_dir={run}"], ["--mode=continuous_eval"]:
        with pytest.raises(UserError, match="own"):
            runs.main(*flags, f"--model_dir={run}", f"--data_dir={other}")
    assert {name: (run / name).read_text() for name in own} == own
    assert len(list((run / "evaluations").iterdir())) == 3


def test_continuous_evaluation_leaves_the_runs_own_scores(segmenters, tmp_path, monkeypatch):
    run = shutil.copytree(segmenters[0], tmp_path / "run")
    own = {name: (run / name).read_bytes() for name in ("metrics.json", "best.json", "best.keras")}
    flags = "--mode=continuous_eval", f"--model_dir={run}", "--set=inference.flip=true"
    with pytest.raises(UserError, match=r"own.*inference\.flip"):
        runs.main(*flags)

    def trainer_scores_meanwhile(*_):
        (run / "metrics.json").write_bytes(own["metrics.json"])

    (run / "metrics.json").unlink()
    monkeypatch.setattr("zoo.runs.model_files.assign_weights", trainer_scores_meanwhile)
    with pytest.raises(UserError, match=r"own.*inference\.flip"):
        runs.main(*flags)
    assert {name: (run / name).read_bytes() for name in own} == own


def test_the_best_model_on_other_data_does_not_compete_with_the_runs(segmenters, scenes, tmp_path):
    run = shutil.copytree(segmenters[0], tmp_path / "run")
    for name in "metrics.json", "best.json", "best.keras":  # As after --mode=train.
        (run / name).unlink()
    other = shutil.copytree(scenes, tmp_path / "other")
    flags = "--mode=continuous_eval", f"--model_dir={run}"
    for _ in range(2):  # The same command may go on.
        runs.main(*flags, f"--data_dir={other}")
    assert runs.scores(run)["provenance"]["data"] == str(other)
    (run / "evaluation.csv").unlink()
    runs.main(*flags)
    assert json.loads((run / "best.json").read_text())["provenance"]["data"] == str(scenes)


def test_a_file_leaves_a_run_of_its_name_alone(segmenters, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = shutil.copytree(segmenters[0], tmp_path / "runs" / "mine")
    model = zoo.load(shutil.copy(segmenters[1] / "best.keras", "mine.keras"))
    assert run not in model.save_predictions(scenes / "JPEGImages/scene_0001.jpg").parents
    for options, message in (
        ({}, "--data_dir"),
        ({"data_dir": scenes, "output_dir": run}, "another run"),
    ):
        with pytest.raises(UserError, match=message):
            model.evaluate(**options)


def test_a_finished_run_refuses_other_settings(segmenters):
    flags = f"--config={segmenters[0] / 'config.yaml'}", "--set=logging.summary_steps=3"
    runs.main(*flags)
    with pytest.raises(
        UserError, match=r"finished.*\n.*--learning_rate\) was 0.001, and is now 0.5"
    ):
        runs.main(*flags, "--learning_rate=0.5")


def test_comparing(segmenters, detector, tmp_path):
    segmenters = [shutil.copytree(run, tmp_path / run.name) for run in segmenters]
    for run in segmenters:
        (run / "run.log").unlink()
    printed = zoo_command("compare", *segmenters, f"--html={tmp_path / 'a.html'}")
    rows = {line.split("  ")[0]: line.split()[-2:] for line in printed.splitlines()}
    best = [json.loads((each / "best.json").read_text())["mean_iou"] for each in segmenters]
    assert rows["mean_iou"] == [f"{each:.3f}" + "*" * (each == max(best)) for each in best]
    assert rows["training time"][1] == "s" and rows["model size"][1] == "MB"
    assert [key for key in rows if "." in key and ":" not in key] == ["optimizer.learning_rate"]
    page = Page(tmp_path / "a.html")
    tags = [tag for tag, _ in page.tags]
    assert str(segmenters[1]) in "".join(page.texts) and "fast" not in tags
    assert tags.count("img") >= 2
    assert "\nap50 " in zoo_command("compare", segmenters[0], detector.config.output.model_dir)
    with pytest.raises(SystemExit, match="folder of a run"):
        zoo_command("compare", segmenters[0], tmp_path / "absent")
    assert zoo_command("--version") == f"zoo {zoo.__version__}\n"


def test_a_run_begun_by_the_first_release_keeps_its_training_time(segmenters, tmp_path):
    run = shutil.copytree(segmenters[0], tmp_path / "run")
    (run / "training.csv").write_text("epoch,step,loss\n1,4,0.9\n2,8,0.5\n")
    (run / "run.log").write_text("Epoch 1/1  loss 0.9000  (20 s)\nEpoch 2/2  loss 0.5000  (7 s)\n")
    (run / "timing.json").write_text('{"seconds_by_epoch": {"2": 6.5}}')
    assert run_files.summary(run, "run").seconds == 26.5


def marking_module(folder, name):
    """A module that leaves a file behind when it is imported."""
    mark = folder / f"{name}.ran"
    (folder / f"{name}.py").write_text(f"open({str(mark)!r}, 'w').close()")
    return folder / f"{name}.py", mark


def test_a_strangers_code_never_runs_without_trust(segmenters, scenes, tmp_path):
    run = shutil.copytree(segmenters[0], tmp_path / "run")
    module, mark = marking_module(run, "received_module")
    config = run / "config.yaml"
    text = config.read_text().replace("imports: []", f"imports: ['{module}']")
    config.write_text(f"{text}imports_signature: {'0' * 64}\n")
    (plain := tmp_path / "plain.yaml").write_text(f"model: {{imports: ['{module}']}}")
    hidden = tmp_path / "hidden.yaml"
    hidden.write_text(f"per_model: {{DeepLabV3: {{model: {{imports: ['{module}']}}}}}}")

    for refused in (lambda: zoo.load(run)), (lambda: zoo.train("segmentation", config=config)):
        with pytest.raises(UserError, match="trust_code=True"):
            refused()
    for command in ["predict", f"--input={scenes}"], ["eval"], ["export"], ["serve", "--port=0"]:
        with pytest.raises(SystemExit, match="--trust_code"):
            zoo_command(*command, f"--model={run}")
    with pytest.raises(SystemExit, match="--trust_code"):
        zoo_command("export", f"--model={segmenters[0] / 'best.keras'}", f"--config={plain}")
    for flags in (
        *([f"--mode={mode}", f"--model_dir={run}"] for mode in ("predict", "eval", "export")),
        *([f"--config={path}"] for path in (config, plain, hidden)),
        ["--config=auto", f"--model_dir={run}"],
        ["--mode=export", f"--model_dir={run}", f"--config={segmenters[0] / 'config.yaml'}"],
    ):
        with pytest.raises(UserError, match="--trust_code"):
            runs.main(*flags)
    with pytest.raises(UserError, match="True or False"):
        zoo.load(run, trust_code="no")
    zoo_command("compare", run)
    zoo.train("segmentation", config=segmenters[0] / "config.yaml", model_dir=run)
    assert not mark.exists()

    zoo.load(run, trust_code=True)
    assert mark.exists()


def test_a_run_is_trusted_on_the_machine_that_made_it(scenes, tmp_path, monkeypatch):
    module, mark = marking_module(tmp_path, "own_module")
    runs.train(scenes, tmp_path / "run", "--epochs=1", "--mode=train", f"model.imports=[{module}]")
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    assert mark.exists() and zoo.load(moved).config.model.imports == [str(module)]

    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path / "another machine"))
    with pytest.raises(UserError, match="trust_code"):
        zoo.load(moved)
    assert zoo.load(moved, settings={"model.imports": [str(module)]}).task == "segmentation"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"epoch": 3}, "Did you mean epochs"),
        ({"mode": "predict"}, "only trains"),
        ({"data_dir": "absent"}, "does not exist"),
        ({"settings": {"train.epoch": 3}}, "Unknown setting"),
    ],
)
def test_mistakes_in_training(keywords, message):
    with pytest.raises(UserError, match=message):
        zoo.train("detection", **keywords)
    assert logging.getLogger("zoo").propagate


def test_piped_progress_tells_the_time_remaining(monkeypatch, log):
    clock = [0.0]
    monkeypatch.setattr(console, "time", type("Time", (), {"monotonic": lambda: clock[0]}))
    for number in console.track(range(20), "Working", 20):
        clock[0] += 10 if number else 100  # The first one traces.
    assert "Working  5/20  2 min remaining" in log.messages
