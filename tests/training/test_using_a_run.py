"""From `zoo.train` on: thresholds, trials, comparisons, and runs that come from someone else."""

import functools
import json
import logging
import shutil

import keras
import pytest
from zoo_recipes import detection_coco

import zoo
from tests.support import detectors, runs
from tests.support.commands import zoo_command
from tests.training.test_finished_run import Page
from zoo import console, files
from zoo import runs as stored_runs
from zoo.errors import UserError
from zoo.runs.model_files import save_model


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


def test_the_released_ways_keep_their_threshold(detector, scenes, tmp_path, log):
    run, photo = detector.config.output.model_dir, scenes / "JPEGImages/scene_0001.jpg"
    everything, chosen = stored_runs.load(run).predict(photo), detector.predict(photo)
    assert everything["scores"].min() < detector.threshold and len(chosen) == len(everything)
    assert len(chosen["scores"]) < len(everything["scores"])
    detection(
        "--mode=predict", f"--model_dir={run}", f"--input={photo}", f"--output_dir={tmp_path}"
    )
    assert len(json.loads((tmp_path / "detections.json").read_text())) == len(everything["scores"])
    assert f"{detector.threshold:g} gave the best F1" in log.text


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


def test_an_export_holds_the_conventions_and_thresholds(detector, tmp_path):
    path = detector.export(output_dir=tmp_path)
    facts = json.loads((path / "assets.extra/model.json").read_text())
    assert facts["thresholds"]["best_f1"] == detector.threshold
    assert facts["thresholds"]["applied"] == 0.01 and "original_boxes" in facts["conventions"]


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
    for flag in f"--data_dir={other}", "--checkpoint=last":  # These become the latest.
        runs.main("--mode=eval", f"--model_dir={run}", flag)
        assert list(runs.scores(run)["provenance"]["changed"].values()) == [flag.partition("=")[2]]
        assert {name: (run / "evaluations/own" / name).read_text() for name in own} == own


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
    printed = zoo_command("compare", *segmenters, f"--html={tmp_path / 'a.html'}")
    rows = {line.split("  ")[0]: line.split()[-2:] for line in printed.splitlines()}
    best = [json.loads((each / "best.json").read_text())["mean_iou"] for each in segmenters]
    assert rows["mean_iou"] == [f"{each:.3f}" for each in best]
    assert rows["training time"][1] == "s" and rows["model size"][1] == "MB"
    assert [key for key in rows if "." in key and ":" not in key] == ["optimizer.learning_rate"]
    page = Page(tmp_path / "a.html")
    assert str(segmenters[1]) in page.texts and [tag for tag, _ in page.tags].count("img") >= 2
    assert "\nap50 " in zoo_command("compare", segmenters[0], detector.config.output.model_dir)
    with pytest.raises(SystemExit, match="folder of a run"):
        zoo_command("compare", segmenters[0], tmp_path / "absent")
    assert zoo_command("--version") == f"zoo {zoo.__version__}\n"


def test_a_received_runs_code_is_refused_or_announced(segmenters, scenes, tmp_path, log):
    run, mark = shutil.copytree(segmenters[0], tmp_path / "run"), tmp_path / "ran"
    (module := run / "received_module.py").write_text(f"open({str(mark)!r}, 'w').close()")
    config = run / "config.yaml"
    config.write_text(config.read_text().replace("imports: []", f"imports: ['{module}']"))
    for refused in (lambda: zoo.load(run)), (lambda: zoo.train("segmentation", config=config)):
        with pytest.raises(UserError, match="trust_code=True"):
            refused()
    for command in ["predict", f"--input={scenes}"], ["eval"], ["export"], ["serve", "--port=0"]:
        with pytest.raises(SystemExit, match="--trust_code"):
            zoo_command(*command, f"--model={run}")
    zoo_command("compare", run)
    assert not mark.exists()

    for flags in ["--mode=export", f"--model_dir={run}"], [f"--config={config}"]:
        for more in [], ["--trust_code"]:
            log.clear()
            runs.segmentation_voc.command_line.parse(flags + more)
            assert ("runs code of its own" in log.text) == (not more) and not mark.exists()
    zoo.train("segmentation", config=segmenters[0] / "config.yaml", model_dir=run)
    dotted = tmp_path / "dotted" / "config.yaml"
    files.write_text(dotted, f"recipe: unknown\nmodel.imports: ['{module}']")
    with pytest.raises(UserError, match="Unknown task"):
        zoo.load(dotted.parent)
    assert not mark.exists()
    stored_runs.load(run)
    assert "runs code of its own" in log.text and mark.exists()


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
