"""A camera's stream, from an RTSP server on loopback. No physical camera is used."""

import contextlib
import csv
import itertools
import json
import logging
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import painted, processes, rtsp, videos
from tests.support.commands import zoo_command
from zoo.config.streams import Stream, without_secrets
from zoo.errors import UserError
from zoo.serving.results.detection import DetectionResult
from zoo.serving.video.live import LiveReader


@pytest.fixture
def camera():
    with rtsp.camera([painted.scene(shift) for shift in (0, 2, 4, 2)]) as server:
        yield server


def wait_until(condition):
    deadline = time.monotonic() + processes.PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_slow_reader_gets_the_newest_frame(camera):
    reader = LiveReader(Stream(camera.url))
    with contextlib.closing(iter(reader)) as frames:
        first = next(frames)
        wait_until(lambda: reader.received > first.frame + 10)
        second = next(frames)
    assert second.frame >= first.frame + 10 and second.time > first.time
    assert second.image.shape == (96, 160, 3)


def test_it_connects_again_after_a_break_and_tracks_go_on(camera, finder, caplog):
    caplog.set_level(logging.INFO, "zoo")
    with contextlib.closing(finder.predict(camera.url)) as results:
        ids = [each["ids"].tolist() for each in itertools.islice(results, 3)]
        camera.cut()
        later = next(each for each in results if "is back" in caplog.text)
    assert ids == [[0, 0, 0], [0, 0, 0], [1, 2, 3]] and later["ids"].tolist() == [1, 2, 3]
    assert len(camera.playing) == 2 and f"Lost rtsp://{camera.host} " in caplog.text
    assert rtsp.PASSWORD not in caplog.text + repr(later)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_ends_a_whole_recording_that_holds_no_password(
    stop, camera, finder_file, tmp_path, monkeypatch, ctrl_c
):
    """The first frame is drawn only after the signal, so the others cannot have waited for it."""
    counted, is_stopped = itertools.count(1), threading.Event()
    plot, find = DetectionResult.plot, painted._find

    def find_and_stop(*arguments):
        if next(counted) == 8:
            os.kill(os.getpid(), stop)
            is_stopped.set()
        return find(*arguments)

    monkeypatch.setattr(painted, "_find", find_and_stop)
    monkeypatch.setattr(DetectionResult, "plot", lambda r: is_stopped.wait(60) and plot(r))
    (tmp_path / "earlier.txt").write_text("mine")
    flags = f"--model={finder_file}", f"--input={camera.url}", f"--output_dir={tmp_path}"
    printed = zoo_command("predict", *flags, "--label_format=coco")

    (out,) = tmp_path.glob("stream_2*")
    rows = list(csv.DictReader((out / "counts.csv").read_text().splitlines()))
    entries = json.loads((out / "detections.json").read_text())
    assert [row["grün"] for row in rows] == ["1"] * 7 and "Predicted 7 images" in printed
    assert sorted({each["frame"] for each in entries}) == [int(row["frame"]) for row in rows]
    assert '"stream","grün",1' in (out / "track_counts.csv").read_text()
    assert len(np.loadtxt(out / "stream_tracks.txt", delimiter=",")) == 3 * (7 - 2)
    assert 1 <= len(videos.images(out / "stream_overlay.mp4")) <= 2
    stored = [bytes(path) + path.read_bytes() for path in out.rglob("*") if path.is_file()]
    assert not any(rtsp.PASSWORD.encode() in each for each in [*stored, printed.encode()])


def test_a_recording_survives_a_failure_and_later_jobs(camera, finder, tmp_path, monkeypatch):
    counted, write = itertools.count(), type(finder._predictor).write

    def write_three(*arguments):
        if next(counted) == 3:
            raise OSError("No room")
        write(*arguments)

    monkeypatch.setattr(type(finder._predictor), "write", write_three)
    with pytest.raises(UserError, match=r"Kept 3 frames .* No room"):
        finder.save_predictions(Path(camera.url), tmp_path / "out")
    Image.fromarray(painted.scene()).save(tmp_path / "a.png")
    with pytest.raises(UserError, match="may hold your work"):
        finder.save_predictions(tmp_path / "a.png", tmp_path / "out")
    assert len((tmp_path / "out/counts.csv").read_text().splitlines()) == 1 + 3


@pytest.mark.parametrize(
    ("command", "change", "message"),
    [
        ("predict", ("admin", "guest"), "401 Unauthorized"),
        ("predict", ("rtsp", "http"), "only predict reads rtsp://"),
        ("predict", ("rtsp://", ""), "does not exist"),
        ("export", ("", ""), "Only predict reads a camera"),
    ],
)
def test_a_refusal_names_the_cause_and_not_the_password(
    command, change, message, camera, finder_file, tmp_path
):
    flags = f"--input={camera.url.replace(*change)}", f"--output_dir={tmp_path / 'out'}"
    with pytest.raises(SystemExit) as stop:
        zoo_command(command, f"--model={finder_file}", *flags, "--set=logging.level=debug")
    (printed,) = stop.value.__notes__
    assert message in printed and rtsp.PASSWORD not in printed and not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://me:secret@cam.local:554/a", "rtsp://cam.local:554"),
        ("rtsp://me:p@secret@[::1]/a", "rtsp://[::1]"),
        ("rtsp://cam/user=me_password=secret_channel=1", "rtsp://cam"),
        ("rtsp://cam?password=a@secret", "rtsp://..."),
        ("rtsp://me:12/secret@cam/a", "rtsp://..."),
    ],
)
def test_an_address_is_shown_without_its_secrets(address, shown):
    assert without_secrets(address) == str(Stream.of(address)) == shown


def test_a_number_is_a_camera_unless_a_folder_has_that_name(finder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("7").mkdir()
    sources = 0, "1", "/dev/video2", 7, "7", Path("8"), "1.jpg", True
    assert [Stream.of(each) for each in sources] == [*map(Stream, (0, 1, 2, 7)), *[None] * 4]
    with pytest.raises(UserError, match=r"camera 987"):
        next(finder.predict(987))


def test_a_generators_frame_does_not_wait_for_a_batch(finder, monkeypatch):
    sizes, run = [], type(finder._predictor).predict_images
    monkeypatch.setattr(
        type(finder._predictor), "predict_images", lambda p, x: sizes.append(len(x)) or run(p, x)
    )
    finder.predict(painted.scene(shift) for shift in range(3))
    finder.predict([painted.scene()] * 3)
    assert sizes == [1, 1, 1, 3]
