"""Predicting a folder: through clashing names, stops, full disks and closed pipes."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from fractions import Fraction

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
from zoo import files, serving
from zoo.errors import UserError
from zoo.serving.predictors.detection import DetectionPredictor
from zoo.serving.video import video_files


@pytest.fixture
def segmenter():
    return serving.SegmentationPredictor(liven(Sprout(3, Stump(), image_size=32)))


@pytest.fixture
def written(monkeypatch):
    """The names that a detector has written. It is stopped after as many as `stops` lists."""
    write, names = DetectionPredictor.write, Written()

    def noting(self, name, *rest):
        write(self, name, *rest)
        names.append(name)
        if len(names) in names.stops:
            names.stop()

    monkeypatch.setattr(DetectionPredictor, "write", noting)
    return names


class Written(list):
    stops = ()

    def stop(self):
        raise KeyboardInterrupt


def visible(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def film(path, frames):
    path.parent.mkdir(exist_ok=True)
    with video_files.writing(path, Fraction(10)) as append:
        for shift in range(frames):
            append(painted.scene(shift))


def length_of(path):
    with av.open(str(path)) as container:
        return len(list(container.decode(video=0)))


def test_each_image_gets_files_of_its_own(segmenter, tmp_path):
    names = ["a.jpg", "a.png", "a.jpg.png", "a_overlay.png", "A.bmp", "A.JPG", "a.jpg_2.png"]
    for width, name in enumerate(names, 20):
        save(tmp_path / "in" / name, photo(0)[:, :width])
    serving.predict_files(segmenter, tmp_path / "in", out := tmp_path / "out")
    assert len({path.name.lower() for path in out.glob("[!.]*")}) == 2 * len(names)
    assert sorted(Image.open(path).width for path in out.glob("*.png")) == list(range(20, 27))


def test_a_long_name_is_written_and_a_longer_one_stops_no_other(segmenter, tmp_path):
    for name in "a" * 235, "b" * 250, "c":
        save(tmp_path / "in" / f"{name}.png", photo(0))
    with pytest.raises(
        UserError, match=r"(?s)2 of 3 .*bbb\.png: .*too long\. Give the input a shorter"
    ):
        serving.predict_files(segmenter, tmp_path / "in", tmp_path / "out")
    assert [name[0] for name in visible(tmp_path / "out")] == [*"aacc"]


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
    assert visible(tmp_path / "out") == ["small.png", "small_overlay.jpg"]


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_a_stopped_prediction_keeps_its_answers_and_goes_on(stop, finder, tmp_path, written):
    for shift in range(5):
        save(tmp_path / f"in/{shift}.png", painted.scene(shift))
    summary = finder.save_predictions(tmp_path / "in", tmp_path / "whole") / "detections.json"
    whole, out = summary.read_text(), tmp_path / "out"
    written.clear()
    written.stops = 3, 9
    if stop is SystemExit:
        written.stop = sys.exit

    with pytest.raises(stop):
        finder.save_predictions(tmp_path / "in", out)
    if stop is KeyboardInterrupt:
        assert json.loads((out / "detections.json").read_text()) == json.loads(whole)[:6]
    finder.save_predictions(tmp_path / "in", out)
    assert [name[0] for name in written] == [*"012234"]
    assert (out / "detections.json").read_text() == whole
    assert [path.name for path in out.glob(".*")] == [".zoo"]

    with pytest.raises(stop):  # With other settings, all is predicted again.
        finder.save_predictions(tmp_path / "in", out, threshold=0.8)
    assert (out / "detections.json").read_text() == whole
    if stop is KeyboardInterrupt:
        assert len(json.loads((out / "partial/detections.json").read_text())) == 2
    finder.save_predictions(tmp_path / "in", out, threshold=0.8)
    assert len(json.loads((out / "detections.json").read_text())) == 5
    assert visible(out) == visible(tmp_path / "whole")


def test_only_what_has_changed_is_predicted_again(finder, finder_file, tmp_path, written):
    photos, out = tmp_path / "in", tmp_path / "out"
    for shift in range(1, 6):
        save(photos / f"{shift}.png", painted.scene(shift))
    finder.save_predictions(photos, out)
    save(photos / "0.png", painted.scene(0))
    save(photos / "2.png", painted.scene(9))
    (photos / "3.png").unlink()
    (out / "4_overlay.jpg").unlink()
    written.clear()
    (model := zoo.load(finder_file)).save_predictions(photos, out)
    assert written == ["0.png", "2.png", "4.png"]
    fresh = finder.save_predictions(photos, tmp_path / "fresh")
    assert (out / "detections.json").read_text() == (fresh / "detections.json").read_text()

    model.model.class_names = [name.upper() for name in model.class_names]
    model.save_predictions(photos, out)
    rows = json.loads((out / "detections.json").read_text())
    assert rows and all(row["category_name"].isupper() for row in rows)


def test_the_same_model_made_again_predicts_nothing_again(tmp_path, written):
    save(tmp_path / "in/a.png", painted.scene())
    for _ in range(2):  # Keras gives the second one another name.
        keras.utils.set_random_seed(0)
        predictor = DetectionPredictor(painted.PatchFinder())
        serving.predict_files(predictor, tmp_path / "in", tmp_path / "out", settings="")
    assert written == ["a.png"]


def test_a_corrected_mask_stays_and_the_others_are_renewed(segmenter, tmp_path, caplog):
    for name in "ab":
        save(tmp_path / f"in/{name}.png", photo(0))
    serving.predict_files(segmenter, tmp_path / "in", out := tmp_path / "out", settings="")
    save(out / "a.png", corrected := np.ones(photo(0).shape[:2], np.uint8))
    kernel, bias = segmenter.model.head.get_weights()
    segmenter.model.head.set_weights([0 * kernel, np.arange(len(bias))])
    serving.predict_files(segmenter, tmp_path / "in", out, settings="")
    np.testing.assert_array_equal(Image.open(out / "a.png"), corrected)
    np.testing.assert_array_equal(Image.open(out / "b.png"), 2 * corrected)
    assert "Kept your version of 1 file" in caplog.text

    (out / "a.png").unlink()
    serving.predict_files(segmenter, tmp_path / "in", out, settings="")
    np.testing.assert_array_equal(Image.open(out / "a.png"), 2 * corrected)


def test_a_second_prediction_into_the_folder_is_refused(finder, tmp_path, written):
    for name in "first/a", "first/b", "second/c":
        save(tmp_path / f"{name}.png", painted.scene(0))

    def intrude():
        with pytest.raises(UserError, match="Another command is writing"):
            finder.save_predictions(tmp_path / "second", tmp_path / "out")

    written.stops, written.stop = [1], intrude
    finder.save_predictions(tmp_path / "first", tmp_path / "out")
    rows = json.loads((tmp_path / "out/detections.json").read_text())
    assert [row["file_name"] for row in rows] == ["a.png"] * 3 + ["b.png"] * 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.usefixtures("ctrl_c")
def test_a_stopped_video_keeps_its_frames_so_far(number, finder, tmp_path, written):
    film(clip := tmp_path / "in/clip.mp4", 6)
    written.stops, written.stop = (4, 13), lambda: signal.raise_signal(number)

    def lengths(folder):
        frames = {row["frame"] for row in json.loads((folder / "detections.json").read_text())}
        tracked = np.loadtxt(folder / "clip_tracks.txt", delimiter=",")[:, 0].max()
        return {length_of(folder / "clip_overlay.mp4"), len(frames), tracked}

    with pytest.raises(KeyboardInterrupt):
        finder.save_predictions(clip, out := tmp_path / "out")
    assert lengths(out) == {3}
    assert lengths(finder.save_predictions(clip, out)) == {6}
    with pytest.raises(KeyboardInterrupt):
        finder.save_predictions(clip, out, threshold=0.8)
    assert (lengths(out), lengths(out / "partial")) == ({6}, {2})
    assert not list(out.rglob(".unfinished-*"))


def test_a_shorter_video_leaves_no_frame_of_the_longer_one(segmenter, tmp_path):
    for frames in 4, 2:
        film(tmp_path / "in/clip.mp4", frames)
        serving.predict_files(segmenter, tmp_path / "in", tmp_path / "out", settings="")
        (tmp_path / "out/clip_frames/notes.txt").touch()
    assert visible(tmp_path / "out/clip_frames") == ["000000.png", "000001.png", "notes.txt"]


def test_exporting_again_keeps_the_users_files(segmenter, tmp_path):
    files.write_text(tmp_path / "saved_model.pb", "of release 0.1.0")
    files.write_text(warmup := tmp_path / "assets.extra/warmup", "own")
    for _ in range(2):
        serving.export_model(segmenter, tmp_path)
    assert warmup.read_text() == "own"
    assert (tmp_path / "earlier_1/saved_model.pb").read_text() == "of release 0.1.0"
    assert not (tmp_path / "earlier_2").exists()

    (tmp_path / "assets.extra/model.json").write_text("own")
    with pytest.raises(UserError, match=r"model\.json is in the way, and it has changed"):
        serving.export_model(segmenter, tmp_path)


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
