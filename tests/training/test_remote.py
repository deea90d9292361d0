"""Runs and data in a bucket: a folder that stands in for one, and a real S3 server on loopback."""

import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import time
import types
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.dirfs import DirFileSystem

import zoo
from tests.support import layouts, processes, runs
from tests.support.folders import photo, save
from zoo import files, remote, serving
from zoo.errors import UserError
from zoo.evaluation import Scorer
from zoo.runs.checkpoints import Checkpoint


class FolderBucket(DirFileSystem):
    cachable = False

    def info(self, path, **_):
        content = Path(self.path, path).read_bytes()
        return {"name": path, "size": len(content), "etag": hashlib.sha256(content).hexdigest()}

    def find(self, path, **_):
        return {name: self.info(name) for name in super().find(path)}


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The folder behind gs://bucket."""
    (folder := tmp_path / "cloud/bucket").mkdir(parents=True)
    disk = fsspec.filesystem("file", auto_mkdir=True)
    monkeypatch.setattr(
        fsspec, "filesystem", lambda *_, **__: FolderBucket(str(folder.parent), disk)
    )
    return folder


@pytest.fixture
def on_machine(tmp_path, monkeypatch):
    def choose(name):
        monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path / name))

    choose("first")
    return choose


def test_a_run_goes_on_and_is_used_on_other_machines(scenes, bucket, on_machine, tmp_path):
    shutil.copytree(scenes, bucket / "data")
    places, settings = ("gs://bucket/data", "gs://bucket/run/"), ["schedule.name=constant"]
    runs.train(*places, *settings, "--epochs=1")
    on_machine("second")
    runs.train(*places, *settings)
    runs.train(scenes, tmp_path / "unbroken", *settings)

    ours, theirs = runs.newest(bucket / "run"), runs.newest(tmp_path / "unbroken")
    assert all(
        each.tobytes() == theirs.arrays[name].tobytes() for name, each in ours.arrays.items()
    )
    assert runs.kept_steps(bucket / "run") == [4, 8, 12]
    assert "Resuming from step 4" in (bucket / "run/run.log").read_text()
    assert "model_dir: gs://bucket/run\n" in (bucket / "run/config.yaml").read_text()
    assert str(tmp_path) not in (bucket / "run/config.yaml").read_text()

    on_machine("third")
    model = zoo.load("gs://bucket/run")
    assert model.evaluate(output_dir=tmp_path / "scores")["images"] == 7
    model.save_predictions(scenes / "JPEGImages/scene_0000.jpg")
    model.evaluate(output_dir=model.config.output.model_dir)
    assert (bucket / "run/evaluation.log").is_file()
    assert (bucket / "run/predictions/scene_0000.png").is_file()


def test_only_changes_travel_and_no_one_elses_file_is_removed(bucket, on_machine):
    (bucket / "run").mkdir()
    for name in "kept", "changed", "dropped here", "dropped there":
        (bucket / "run" / name).write_text(name)
    copy = remote.pull("gs://bucket/run")
    kept_at = [(each / "kept").stat().st_mtime_ns for each in (copy, bucket / "run")]
    (bucket / "run/changed").write_text("anew")
    (bucket / "run/dropped there").unlink()
    (bucket / "run/theirs").write_text("")
    remote.remove(copy / "dropped here")
    (copy / "ours").write_text("")

    remote.push(copy)
    remote.pull(copy)
    for each in copy, bucket / "run":
        assert sorted(os.listdir(each)) == ["changed", "kept", "ours", "theirs"]  # noqa: PTH208
        assert (each / "changed").read_text() == "anew"
    assert [(each / "kept").stat().st_mtime_ns for each in (copy, bucket / "run")] == kept_at


def names(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


@pytest.mark.parametrize("cleared", ["run", "whole cache"])
def test_clearing_the_cache_removes_nothing_from_the_bucket(cleared, bucket, on_machine):
    for name in "notes.txt", "old.npz":
        files.write_text(bucket / "run" / name, name)
    copy = remote.pull("gs://bucket/run")
    shutil.rmtree(copy if cleared == "run" else files.cache_directory())
    files.write_text(copy / "new.npz", "")
    remote.push(copy)
    assert names(bucket / "run") == ["new.npz", "notes.txt", "old.npz"]
    remote.restore(copy)
    assert names(copy) == names(bucket / "run")


def test_an_object_that_someone_has_changed_is_neither_removed_nor_replaced(bucket, on_machine):
    for name in "removed", "replaced":
        files.write_text(remote.local("gs://bucket/out") / name, "ours")
    remote.push(copy := remote.local("gs://bucket/out"))
    for name in "removed", "replaced":
        (bucket / "out" / name).write_text("theirs")
    remote.remove(copy / "removed")
    (copy / "replaced").write_text("ours again")
    remote.push(copy)
    remote.pull(copy)
    for folder in copy, bucket / "out":
        assert [(folder / name).read_text() for name in names(folder)] == ["theirs"] * 2


def test_markers_of_folders_are_passed_over(bucket, on_machine, monkeypatch):
    files.write_text(bucket / "run/deep/file", "")
    markers = ["run", "run/", "run/deep", "run/deep/", "run/deep_$folder$"]
    listed = {name: {"name": name, "size": 0, "etag": "0"} for name in markers}
    listed["run/empty"] = {"name": "run/empty", "size": 0, "type": "directory"}
    find = FolderBucket.find
    monkeypatch.setattr(FolderBucket, "find", lambda *a, **k: listed | find(*a, **k))
    assert names(remote.pull("gs://bucket/run")) == ["deep/file"]


def test_training_goes_on_through_an_outage_and_a_cleared_cache(
    scenes, bucket, on_machine, tmp_path, monkeypatch
):
    """The first epoch's score is the best, and the bucket fails from then until the end."""
    files.write_text(bucket / "run/notes.txt", "own")
    put, measure, pauses, epochs = FolderBucket.put_file, Scorer.__call__, [], []

    def failing(*arguments):
        if len(epochs) > 1 and len(pauses) < 2:
            raise ConnectionError("no route")
        put(*arguments)

    def falling(*arguments):
        epochs.append(len(epochs) + 1)
        if len(epochs) == 2:
            shutil.rmtree(remote.local("gs://bucket/run/checkpoints"))
            for name in "best.keras", "best.json", "notes.txt", "timing.json":
                remote.local(f"gs://bucket/run/{name}").unlink()
        return measure(*arguments) | {"mean_iou": 1 / len(epochs)}

    monkeypatch.setattr(FolderBucket, "put_file", failing)
    monkeypatch.setattr(Scorer, "__call__", falling)
    monkeypatch.setattr(remote, "time", types.SimpleNamespace(sleep=pauses.append))
    runs.train(scenes, "gs://bucket/run", "checkpoints.keep=2")
    assert len(pauses) == 2 and runs.kept_steps(bucket / "run") == [8, 12]
    assert json.loads((bucket / "run/best.json").read_text())["epoch"] == 1
    assert len(runs.history(bucket / "run")) == 3 and (bucket / "run/notes.txt").is_file()
    assert len(json.loads((bucket / "run/timing.json").read_text())["seconds_by_epoch"]) == 3


def test_a_mask_that_was_corrected_in_the_bucket_stays(bucket, on_machine, tmp_path):
    save(tmp_path / "in/a.png", photo(0))
    predictor = serving.SegmentationPredictor(runs.Sprout(3, runs.Stump(), image_size=32))
    serving.predict_files(predictor, tmp_path / "in", remote.local("gs://bucket/out"))
    (bucket / "out/a.png").write_text("corrected")
    on_machine("second")
    serving.predict_files(predictor, tmp_path / "in", remote.local("gs://bucket/out"))
    assert (bucket / "out/a.png").read_text() == "corrected"


@pytest.mark.parametrize(
    ("data_dir", "cause"),
    [("gs://bucket/typo", "nothing in gs://bucket/typo"), ("gs://bucket/../x", "no place in a")],
)
def test_mistakes_name_the_url(data_dir, cause, bucket, on_machine, tmp_path):
    with pytest.raises(UserError, match=cause):
        runs.train(data_dir, tmp_path / "run")


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """MinIO, with the bucket "zoo"."""
    if not (program := os.environ.get("ZOO_TEST_S3") or shutil.which("minio")):
        pytest.skip("No minio on PATH; set ZOO_TEST_S3")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {
        **dict.fromkeys(["AWS_ACCESS_KEY_ID", "MINIO_ROOT_USER"], "tester"),
        **dict.fromkeys(["AWS_SECRET_ACCESS_KEY", "MINIO_ROOT_PASSWORD"], "not a secret"),
        **dict.fromkeys(["MINIO_BROWSER", "MINIO_UPDATE"], "off"),
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    command = [
        program,
        "server",
        "--quiet",
        "--address",
        address,
        "--certs-dir",
        tmp_path / "certs",
    ]
    with subprocess.Popen([*command, tmp_path / "minio"], stdout=subprocess.PIPE) as server:
        try:
            client = fsspec.filesystem("s3", use_listings_cache=False, skip_instance_cache=True)
            processes.wait_until(lambda: _makes_bucket(client), server)
            yield client
        finally:
            server.kill()


def _makes_bucket(client):
    try:
        client.mkdir("zoo")
    except Exception:  # It is still starting.
        time.sleep(0.5)
        return False
    return True


@pytest.mark.slow
def test_folders_that_a_console_has_made_in_s3_are_no_files(s3, on_machine):
    for key in "run/", "run/deep/", "run/empty/", "run/deep/file":
        s3.call_s3("put_object", Bucket="zoo", Key=key, Body=b"")
    copy = remote.pull("s3://zoo/run")
    assert names(copy) == ["deep/file"]
    files.write_text(copy / "empty/new", "")
    remote.remove(copy / "deep/file")
    remote.push(copy)
    assert s3.exists("zoo/run/empty/new") and not s3.exists("zoo/run/deep/file")


@pytest.mark.slow
def test_a_run_in_s3_survives_kills_in_the_middle_of_an_upload(s3, tmp_path):
    layouts.write_model_garden(tmp_path / "records")
    s3.put(f"{tmp_path}/records/", "zoo/records", recursive=True)
    flags = [
        *("recipes/detection_coco.py", "--data_dir=s3://zoo/records", "--mode=train"),
        "--set=data.val_split=my_val",
        *("--backbone=ResNet18", "--backbone_weights=none", "--image_size=64", "--batch_size=2"),
        *("--model_kwargs={'filters': 8}", "--epochs=1", "--steps_per_epoch=4"),
        "--set=checkpoints.every_steps=1",
    ]

    def start(machine, model_dir="s3://zoo/run"):
        own_cache = {"ZOO_CACHE_DIR": str(tmp_path / machine)}
        return processes.start(*flags, f"--model_dir={model_dir}", env=own_cache)

    def is_uploading(name):
        return any(each["Key"].endswith(name) for each in s3.list_multipart_uploads("zoo"))

    def stored():
        shutil.rmtree(tmp_path / "stored", ignore_errors=True)
        s3.get("zoo/run/checkpoints/", f"{tmp_path}/stored/", recursive=True)
        return [Checkpoint.read(each) for each in sorted((tmp_path / "stored").iterdir())]

    for step in 2, 3:
        process = start(f"killed at {step}")
        processes.wait_until(lambda: is_uploading(f"{step}.npz"), process)  # noqa: B023
        process.kill()
        processes.finish(process, -signal.SIGKILL)
        assert [each.position.step for each in stored()] == list(range(step))
    assert "Resuming from step 2" in processes.finish(start("last"))
    processes.finish(start("last", tmp_path / "unbroken"))

    ours, theirs = stored()[-1], runs.newest(tmp_path / "unbroken")
    assert all(
        each.tobytes() == theirs.arrays[name].tobytes() for name, each in ours.arrays.items()
    )
    assert ours.position == theirs.position
