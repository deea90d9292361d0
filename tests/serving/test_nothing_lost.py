"""Predicting a folder: through clashing names, stops, full disks and closed pipes."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import av
import keras
import numpy as np
import pytest
from PIL import Image

import zoo
from tests.support import painted, processes, runs
from tests.support.folders import photo, save
from tests.support.runs import Sprout, Stump
from tests.support.tensors import liven
from zoo import serving
from zoo.errors import UserError
from zoo.serving.predictors.detection import DetectionPredictor


@pytest.fixture
def segmenter():
    return serving.SegmentationPredictor(liven(Sprout(3, Stump(), image_size=32)))


def test_each_image_gets_files_of_its_own(segmenter, tmp_path):
    names = ["a.jpg", "a.png", "a.jpg.png", "a_overlay.png", "A.bmp", "A.JPG", "a.jpg_2.png"]
    for width, name in enumerate(names, 20):
        save(tmp_path / "in" / name, photo(0)[:, :width])
    serving.predict_files(segmenter, tmp_path / "in", out := tmp_path / "out")
    assert len({path.name.lower() for path in out.iterdir()}) == 2 * len(names)
    assert sorted(Image.open(path).width for path in out.glob("*.png")) == list(range(20, 27))


def test_a_long_name_is_written_and_a_longer_one_stops_no_other(segmenter, tmp_path):
    for name in "a" * 235, "b" * 250, "c":
        save(tmp_path / "in" / f"{name}.png", photo(0))
    with pytest.raises(
        UserError, match=r"(?s)2 of 3 .*bbb\.png: .*too long\. Give the input a shorter"
    ):
        serving.predict_files(segmenter, tmp_path / "in", tmp_path / "out")
    assert sorted(path.name[0] for path in (tmp_path / "out").iterdir()) == [*"aacc"]


def test_a_picture_that_is_cut_short_is_not_kept(segmenter, tmp_path):
    save(tmp_path / "in/large.png", np.tile(photo(0), (5, 5, 1)))
    save(tmp_path / "in/small.png", photo(0)[:9, :9])
    segmenter.model.head.set_weights([0 * each for each in segmenter.model.head.get_weights()])
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, before[1]))
    try:
        with pytest.raises(UserError, match=r"large_overlay\.jpg: File too large"):
            serving.predict_files(segmenter, tmp_path / "in", tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert sorted(os.listdir(tmp_path / "out")) == ["small.png", "small_overlay.jpg"]  # noqa: PTH208


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_a_stopped_prediction_keeps_its_answers_and_goes_on(stop, finder, tmp_path, monkeypatch):
    for shift in range(5):
        save(tmp_path / f"in/{shift}.png", painted.scene(shift))
    whole = (
        finder.save_predictions(tmp_path / "in", tmp_path / "whole") / "detections.json"
    ).read_text()
    write, written, out = DetectionPredictor.write, [], tmp_path / "out"

    def stopping(self, name, *rest):
        write(self, name, *rest)
        written.append(name)
        if len(written) in (3, 9):
            raise stop

    monkeypatch.setattr(DetectionPredictor, "write", stopping)
    with pytest.raises(stop):
        finder.save_predictions(tmp_path / "in", out)
    if stop is KeyboardInterrupt:
        assert json.loads((out / "detections.json").read_text()) == json.loads(whole)[:6]
    finder.save_predictions(tmp_path / "in", out)
    assert [name[0] for name in written] == [*"012234"]
    assert (out / "detections.json").read_text() == whole and not list(out.glob(".*"))

    with pytest.raises(stop):
        finder.save_predictions(tmp_path / "in", out)
    finder.save_predictions(tmp_path / "in", out, threshold=0.8)  # Another job starts afresh.
    assert len(json.loads((out / "detections.json").read_text())) == 5


def test_camcorder_files_are_read_and_others_are_named(finder, tmp_path, caplog):
    save(tmp_path / "in/scan.raw", "?")
    with av.open(tmp_path / "in/clip.MTS", "w", "mpegts") as container:
        stream = container.add_stream("h264", 25, width=160, height=96)
        for shift in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(painted.scene(shift), "rgb24")))
        container.mux(stream.encode())
    out = finder.save_predictions(tmp_path / "in", tmp_path / "out")
    assert np.loadtxt(out / "clip_tracks.txt", delimiter=",")[:, 0].max() == 3
    assert "scan.raw" in caplog.text


def test_a_keras_file_that_is_not_ours(tmp_path):
    inputs = keras.Input((4,))
    outputs = keras.layers.Dense(2)(inputs)
    for model in (
        keras.Model(inputs, outputs),
        keras.Sequential([inputs, keras.layers.Dense(2)]),
        Stump(),
    ):
        model.save(tmp_path / "best.keras")
        with pytest.raises(UserError, match=r"best\.keras holds a .*keras\.saving\.load_model"):
            zoo.load(tmp_path / "best.keras")


def test_a_copied_run_goes_on_in_its_own_folder(scenes, tmp_path):
    original = tmp_path / "original"
    runs.train(scenes, original, "--epochs=1", f"--weights_path={original}/w{{epoch}}.h5")
    before = {path: path.read_bytes() for path in original.rglob("*") if path.is_file()}
    copy = shutil.copytree(original, tmp_path / "copy")
    runs.main(f"--config={copy / 'config.yaml'}", "--epochs=2")
    assert len(runs.history(copy)) == 2
    with pytest.raises(UserError, match="Add --model_dir"):
        runs.main(f"--config={shutil.copy(original / 'config.yaml', tmp_path)}", "--epochs=2")
    assert before == {path: path.read_bytes() for path in original.rglob("*") if path.is_file()}


def with_pipes(*arguments):
    command = [sys.executable, "-m", "tests.support.recipe", *arguments]
    return subprocess.Popen(
        command, cwd=processes.ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


@pytest.mark.slow
@pytest.mark.parametrize("is_interrupted", [False, True])
def test_work_goes_on_when_the_pipes_reader_has_gone(is_interrupted, scenes, tmp_path):
    process = with_pipes(*runs.flags(scenes, tmp_path, f"--epochs={1000 if is_interrupted else 1}"))
    next(line for line in process.stdout if not is_interrupted or line.startswith(b"Epoch 1/"))
    process.stdout.close()
    if is_interrupted:
        process.send_signal(signal.SIGINT)
    assert process.wait(processes.PATIENCE) == 130 * is_interrupted
    assert (tmp_path / "last.keras").is_file() and runs.kept_steps(tmp_path)[-1] > 0
