"""How much of the gap to all labels a teacher closes for a `realtime` student with few.

Give it the folder that the tests call `ZOO_TEST_DATA`, a folder for the runs, and any names to run
only those. The same command resumes. On two cores, each data set takes about half an hour.
"""

import argparse
import functools
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import yaml

from benchmarks import few_label_data
from benchmarks.few_label_data import at_random


class Job(NamedTuple):
    """A task, and a function that lays its data out with few labels. Without one it has all."""

    task: str
    folder: str
    lay_out: Callable[[Path, Path], None] | None


JOBS = {
    "cifar10": Job(
        "classification",
        "cifar10_test.tar.gz",
        functools.partial(few_label_data.cifar, labelled=10, unlabelled=300),
    ),
    "aquarium": Job(
        "detection", "aquarium", functools.partial(few_label_data.yolo, pick=at_random(45))
    ),
    "bccd": Job("detection", "bccd", functools.partial(few_label_data.voc, pick=at_random(20))),
    "voc2007": Job(
        "segmentation", "voc2007", functools.partial(few_label_data.voc, pick=at_random(50))
    ),
    "aquarium_without_photos": Job("detection", "aquarium", None),
}


def zoo(*arguments: object) -> None:
    """Runs the `zoo` command, whose output goes to stderr."""
    command = [str(Path(sys.executable).with_name("zoo")), *map(str, arguments)]
    subprocess.run(command, stdout=sys.stderr, check=True)


def best_score(run: Path) -> float:
    """Returns the main score of a run's best model, in percent."""
    name = json.loads((run / "details.json").read_bytes())["main_score"]
    return 100 * json.loads((run / "best.json").read_bytes())[name]


def measure(job: Job, source: Path, root: Path) -> str:
    """Trains the student with a teacher, and then for as many steps without. Describes both."""

    def student(name: str, data: Path, *flags: str) -> float:
        zoo(
            job.task,
            "--config=realtime",
            f"--data_dir={data}",
            f"--model_dir={root / name}",
            *flags,
        )
        return best_score(root / name)

    data, photos = source, []
    if job.lay_out:
        data, photos = root / "data", [f"--unlabelled={root / 'photos'}"]
        if not data.exists():
            job.lay_out(source, root)
    taught = student("taught", data, "--teacher=auto", *photos)
    config = yaml.safe_load((root / "taught" / "config.yaml").read_bytes())
    steps = f"--steps_per_epoch={config['train']['steps_per_epoch']}"
    scores = {"alone": student("alone", data, steps), "taught": taught}
    scores["teacher"] = reference = best_score(root / "taught" / "teacher")
    if photos and job.task != "classification":
        scores["all labels"] = reference = student("all", source, steps)
    closed = (taught - scores["alone"]) / (reference - scores["alone"])
    listed = ", ".join(f"{name} {score:.1f}" for name, score in scores.items())
    return f"{listed}: {closed:.0%} of the gap is closed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("names", nargs="*", help=f"Any of {', '.join(JOBS)}.")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - JOBS.keys():
        parser.error(f"There is no data set called {', '.join(sorted(unknown))}.")
    for name in arguments.names or JOBS:
        outcome = measure(JOBS[name], arguments.data / JOBS[name].folder, arguments.runs / name)
        print(f"{name}: {outcome}", flush=True)


if __name__ == "__main__":
    main()
