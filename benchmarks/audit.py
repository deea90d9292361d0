"""Plants an error in a tenth of the training images, and counts those that `zoo audit` lists early.

Give it the folder that the tests call `ZOO_TEST_DATA`, and a new folder for the runs. It trains
`--config=auto` on the spoilt labels, and audits with that run.
"""

import argparse
import collections
import csv
import shutil
from pathlib import Path

import numpy as np

from benchmarks import few_label_data
from benchmarks.teaching import zoo

_SHARE, _READ = 0.1, 0.15
KINDS = "missing", "wrong class", "loose", "doubled"


def with_error(
    rows: np.ndarray, kind: str, classes: int, random: np.random.Generator
) -> np.ndarray:
    """Spoils any one of YOLO's `[N, 5]` rows, however small or hidden its object is."""
    rows, index = rows.copy(), random.integers(len(rows))
    row = rows[index]
    if kind == "missing":
        return np.delete(rows, index, axis=0)
    if kind == "doubled":
        again = np.append(row[0], row[1:] + random.uniform(-0.05, 0.05, 4) * np.tile(row[3:], 2))
        return np.vstack([rows, again])
    if kind == "wrong class":
        row[0] = (row[0] + random.integers(1, classes)) % classes
    else:  # Each side grows by 40 to 80%, mostly to one end. That leaves an IoU of 0.3 to 0.5.
        growth = random.uniform(0.4, 0.8, 2) * row[3:]
        centre, sides = row[1:3] + random.uniform(-0.5, 0.5, 2) * growth, row[3:] + growth
        low, high = (centre - sides / 2).clip(0, 1), (centre + sides / 2).clip(0, 1)
        row[1:] = [*(low + high) / 2, *(high - low)]
    return rows


def _plant_in_aquarium(data: Path, root: Path, random: np.random.Generator) -> dict[str, str]:
    few_label_data.yolo(data / "aquarium", root, pick=lambda paths: paths)
    paths = sorted((root / "data/train/labels").iterdir())
    with_boxes = [path for path in paths if path.read_text().strip()]
    planted = {}
    for number, index in enumerate(
        random.permutation(len(with_boxes))[: round(_SHARE * len(paths))]
    ):
        path, kind = with_boxes[index], KINDS[number % len(KINDS)]
        rows = with_error(np.loadtxt(path, ndmin=2), kind, 7, random)
        np.savetxt(path, rows, ["%d", *["%.6f"] * 4])
        planted[f"train/images/{path.stem}.jpg"] = kind
    return planted


def _plant_in_cifar(data: Path, root: Path, random: np.random.Generator) -> dict[str, str]:
    few_label_data.cifar(data / "cifar10_test.tar.gz", root, labelled=100, unlabelled=0)
    folders = sorted((root / "data/train").iterdir())
    paths, planted = sorted((root / "data/train").glob("*/*")), {}
    for index in random.permutation(len(paths))[: round(_SHARE * len(paths))]:
        path = paths[index]
        other = folders[(folders.index(path.parent) + random.integers(1, 10)) % 10]
        moved = Path(shutil.move(path, other / f"{path.stem}_{index}.jpg"))
        planted[moved.relative_to(root / "data").as_posix()] = "wrong class"
    return planted


JOBS = {
    "aquarium": ("detection", _plant_in_aquarium),
    "cifar10": ("classification", _plant_in_cifar),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("names", nargs="*", help=f"Any of {', '.join(JOBS)}.")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.names or JOBS:
        (task, plant), root = JOBS[name], arguments.runs / name
        planted = plant(arguments.data, root, np.random.default_rng(arguments.seed))
        zoo(task, "--config=auto", f"--data_dir={root / 'data'}", f"--model_dir={root / 'run'}")
        zoo("audit", f"--model={root / 'run'}", f"--output_dir={root / 'audit'}")
        with (root / "audit" / "audit.csv").open(encoding="utf-8") as file:
            listed = [row["file"] for row in csv.DictReader(file)]
        early = listed[: int(_READ * len(listed))]
        found = collections.Counter(planted[file] for file in early if file in planted)
        totals = collections.Counter(planted.values())
        by_kind = ", ".join(f"{kind} {found[kind]} of {total}" for kind, total in totals.items())
        share = f"{found.total() / len(planted):.0%} of {len(planted)} errors"
        print(f"{name}: {share} in the first {len(early)} of {len(listed)} ({by_kind})", flush=True)


if __name__ == "__main__":
    main()
