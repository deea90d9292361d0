"""Trains with `--config=auto` or `realtime` on real data sets, and prints scores and minutes.

Give it the folder that the tests call `ZOO_TEST_DATA`, and any names to run only those. Each run
starts with an empty feature cache. On two cores, each takes up to about half an hour.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import yaml

_CIFAR_IMAGES = 50  # Of each class, to train on. As many validate.


class Job(NamedTuple):
    """A task, the flags beside `--config`, and a function that lays its data out if it must."""

    task: str
    folder: str
    flags: tuple[str, ...] = ()
    prepare: Callable[[Path, Path], None] | None = None


def _cifar_by_class(archive: Path, root: Path) -> None:
    with tarfile.open(archive) as packed:
        packed.extractall(everything := root.with_name("everything"), filter="data")
    for folder in {path.parent for path in everything.rglob("*.jpg")}:
        for number, path in enumerate(sorted(folder.iterdir())[: 2 * _CIFAR_IMAGES]):
            _copy(path, root / ("train" if number < _CIFAR_IMAGES else "val") / folder.name)


def _defects_by_class(source: Path, root: Path) -> None:
    for path in source.glob("*/images/*.jpg"):
        _copy(path, root / path.parents[1].name / path.stem.rpartition("_")[0])


def _mouse_in_two_files(source: Path, root: Path) -> None:
    """Trains on the first 72 frames, and scores the last 18."""
    shutil.copytree(source / "labeled-data", root / "labeled-data", copy_function=shutil.copyfile)
    lines = (source / "CollectedData.csv").read_text(encoding="utf-8").splitlines(keepends=True)
    for split, rows in ("train", lines[3:75]), ("val", lines[75:]):
        (root / f"CollectedData_{split}.csv").write_text("".join(lines[:3] + rows), "utf-8")


def _copy(path: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, folder / path.name)


JOBS = {
    "aquarium": Job("detection", "aquarium"),
    "neu_det": Job("detection", "neu_det"),
    "bccd": Job("detection", "bccd"),
    "voc2007": Job("detection", "voc2007"),
    "hit_uav": Job("detection", "hit_uav"),
    "hit_uav_whole": Job("detection", "hit_uav", ("--set=data.tile_size=null",)),
    "hit_uav_oriented": Job("oriented", "hit_uav"),
    "mirror_mouse": Job("keypoints", "mirror_mouse", prepare=_mouse_in_two_files),
    "cifar10": Job("classification", "cifar10_test.tar.gz", prepare=_cifar_by_class),
    "neu_det_classes": Job("classification", "neu_det", prepare=_defects_by_class),
    "voc2007_masks": Job("segmentation", "voc2007"),
    "davis": Job("segmentation", "davis"),
}
_SCORES = "ap", "ap50", "mask_ap", "keypoint_ap", "accuracy", "mean_iou"
_ERRORS = "median_angle_error", "mean_pixel_error", "median_pixel_error"


def run(job: Job, preset: str, data: Path, model_dir: Path) -> str:
    """Trains one job, and describes its best model."""
    with tempfile.TemporaryDirectory() as scratch:
        root = data / job.folder
        if job.prepare:
            job.prepare(root, root := Path(scratch, "data"))
        command = [str(Path(sys.executable).with_name("zoo")), job.task, f"--config={preset}"]
        command += [f"--data_dir={root}", f"--model_dir={model_dir}", *job.flags]
        environment, began = os.environ | {"ZOO_CACHE_DIR": scratch}, time.monotonic()
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        minutes = (time.monotonic() - began) / 60
    best = json.loads((model_dir / "best.json").read_bytes())
    config = yaml.safe_load((model_dir / "config.yaml").read_bytes())
    scores = ", ".join(f"{name} {100 * best[name]:.1f}" for name in _SCORES if name in best)
    scores += "".join(f", {name} {best[name]:.2f}" for name in _ERRORS if best.get(name))
    size = "{}x{}".format(*config["data"]["image_size"])
    return f"{config['model']['name']} at {size}: {scores}, in {minutes:.1f} minutes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", help=f"Any of {', '.join(JOBS)}.")
    parser.add_argument("--config", default="auto")
    parser.add_argument("--runs", type=Path, help="A new folder to keep the runs in.")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - JOBS.keys():
        parser.error(f"There is no data set called {', '.join(sorted(unknown))}.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names or JOBS:
            model_dir = (arguments.runs or Path(scratch)) / name
            model_dir.mkdir(parents=True)  # An earlier run would be resumed, and not timed.
            outcome = run(JOBS[name], arguments.config, arguments.data, model_dir)
            print(f"{name}: {outcome}", flush=True)


if __name__ == "__main__":
    main()
