"""The peak memory and CPU time of jobs with many classes or pixels, each in a process of its own.

A job is killed once its resident memory passes `--cap`, which is looked at 50 times a second.
`ulimit -v` would not do, since TensorFlow reserves far more addresses than it uses. It needs Linux.
"""

import argparse
import functools
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil

_CLASSES = 10_000
_SEGMENTERS = {"39mp": (21, 5100, 7650), "12mp": (150, 3000, 4000)}
_ZOO = sys.executable, "-c", "from zoo_recipes.command import main; main()"
_PREDICT = "import sys, zoo; zoo.load(sys.argv[1]).predict(sys.argv[2])"


class Job(NamedTuple):
    """A `command` to measure. `inputs` is the call of `large_inputs` that writes its files."""

    name: str
    inputs: Sequence[object]
    command: Sequence[object]
    client: Callable[[Path], None] | None = None


def jobs(folder: Path, model_name: str) -> Iterator[Job]:
    short = "--backbone_weights=none", "--image_size=32", "--epochs=1", "--steps_per_epoch=3"
    flags = f"--data_dir={folder}/classes", f"--model_dir={folder}/run", *short
    yield Job("classes", ["class_folders", _CLASSES], [*_ZOO, "classification", *flags])

    for size, numbers in _SEGMENTERS.items():
        inputs = "segmenter", size, model_name, *numbers
        model, photo = folder / size / "model.keras", folder / size / "val" / "images" / "photo.jpg"
        yield Job(f"{size}-python", inputs, [sys.executable, "-c", _PREDICT, model, photo])
        commands = {
            "predict": [f"--input={photo}", f"--output_dir={folder}/{size}-predictions"],
            "eval": [f"--data_dir={folder / size}", f"--output_dir={folder}/{size}-scores"],
        }
        for name, more in commands.items():
            yield Job(f"{size}-{name}", inputs, [*_ZOO, name, f"--model={model}", *more])
        serve = *_ZOO, "serve", f"--model={model}", "--port=0"
        yield Job(f"{size}-serve", inputs, serve, functools.partial(_post, photo))

    for kind in "labels", "masks", "panoptic":
        yield Job(f"overlay-{kind}", [], _inputs(folder, "overlay", kind, *_SEGMENTERS["39mp"]))


def measure(job: Job, log: Path, cap: float) -> str:
    """Runs a job, whose output goes to `log`, and describes what it took."""
    with log.open("w") as output, ThreadPoolExecutor(1) as thread:
        environment = os.environ | {"ZOO_CACHE_DIR": str(log.parent), "PYTHONUNBUFFERED": "1"}
        process = psutil.Popen(
            list(map(str, job.command)), stdout=output, stderr=output, env=environment
        )
        request = None
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if process.memory_info().rss > cap * 1e9:
                process.kill()
            elif job.client and request is None and "Serving" in log.read_text():
                request = thread.submit(job.client, log)
                request.add_done_callback(lambda _: process.terminate())
            time.sleep(0.02)
    _, status, usage = ended
    code, text = os.waitstatus_to_exitcode(status), log.read_text()
    if code == -signal.SIGKILL:
        return f"killed at the cap of {cap} GB"
    if request.exception() if request else code:  # A server ends by our signal.
        raise RuntimeError(f"{job.name} failed:\n{text}")
    seconds, note = usage.ru_utime + usage.ru_stime, "".join(re.findall(r"plot\(\) took.*", text))
    return f"{usage.ru_maxrss * 1024 / 1e9:5.2f} GB {seconds:5.0f} CPU s  {note}".rstrip()


def _post(photo: Path, log: Path) -> None:
    """Asks the server that wrote `log` for the masks and the overlay, as its page does."""
    address = re.findall(r"http://\S+/", log.read_text())[0]
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    client.open(f"{address}predict?overlay=true", photo.read_bytes()).read()


def _inputs(folder: Path, *call: object) -> list[str]:
    return [sys.executable, "-m", "benchmarks.large_inputs", str(folder), *map(str, call)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", default="", help="a regular expression for the jobs' names")
    parser.add_argument("--cap", type=float, default=4, help="in GB")
    parser.add_argument("--model_name", default="DeepLabV3", help="the segmenter's class")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, written = Path(name), []
        for job in jobs(folder, arguments.model_name):
            if not re.search(arguments.jobs, job.name):
                continue
            if job.inputs and job.inputs not in written:
                subprocess.run(_inputs(folder, *job.inputs), check=True)
                written.append(job.inputs)
            print(f"{job.name:<18}{measure(job, folder / 'log', arguments.cap)}", flush=True)


if __name__ == "__main__":
    main()
